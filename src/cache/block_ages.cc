#include "cache/block_ages.h"

#include <array>
#include <cstddef>

namespace lockstep {
namespace {

constexpr std::size_t kMostTimes = 4096;

void Keep(Seconds time, std::vector<Seconds>& times) {
  if (times.size() < kMostTimes) times.push_back(time);
}

auto ListsOf(BlockTimes& times) {
  return std::array{&times.lifetimes, &times.idle_times, &times.reuse_gaps};
}

}  // namespace

BlockAges::BlockAges(int blocks, double share) : share_(share), ages_(blocks) {
  for (auto* list : ListsOf(times_)) list->reserve(kMostTimes);
}

void BlockAges::Allocate(BlockId block) {
  std::optional<Age>& age = ages_[ToIndex(block)];
  age.reset();
  credit_ += share_;
  if (credit_ < 1) return;
  credit_ -= 1;
  const Seconds now = SteadyNow();
  age = Age{now, now};
}

void BlockAges::Reuse(BlockId block) {
  std::optional<Age>& age = ages_[ToIndex(block)];
  if (!age) return;
  const Seconds now = SteadyNow();
  Keep(now - age->used, times_.reuse_gaps);
  age->used = now;
}

void BlockAges::Evict(BlockId block) {
  const std::optional<Age>& age = ages_[ToIndex(block)];
  if (!age) return;
  const Seconds now = SteadyNow();
  Keep(now - age->allocated, times_.lifetimes);
  Keep(now - age->used, times_.idle_times);
}

BlockTimes BlockAges::Take() {
  BlockTimes taken = times_;
  for (auto* list : ListsOf(times_)) list->clear();
  return taken;
}

}  // namespace lockstep
