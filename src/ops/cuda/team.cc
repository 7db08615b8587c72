#include "ops/cuda/team.h"

#include <cstring>
#include <utility>

#include "base/clock.h"

namespace lockstep::cuda {

Team::Team(Gpu& gpu, std::unique_ptr<Peers> peers)
    : gpu_(gpu),
      pinned_ballots_(gpu.AllocatePinned(peers->size() * sizeof(Ballot)),
                      [&gpu](std::byte* memory) { gpu.FreePinned(memory); }),
      device_ballots_(gpu.Allocate(peers->size() * sizeof(Ballot)),
                      [&gpu](std::byte* memory) { gpu.Free(memory); }),
      peers_(std::move(peers)) {}

void Team::AllGather(std::byte* buffer, std::size_t bytes) {
  peers_->AllGather(buffer, bytes, gpu_.stream());
}

std::vector<Ballot> Team::Vote(const Ballot& own) {
  std::vector<Ballot> all(size());
  const std::size_t bytes = all.size() * sizeof(Ballot);
  std::memcpy(pinned_ballots_.get(), &own, sizeof own);
  gpu_.Upload(pinned_ballots_.get(), sizeof own, device_ballots_.get() + rank() * sizeof own);
  AllGather(device_ballots_.get(), sizeof own);
  gpu_.Download(device_ballots_.get(), bytes, pinned_ballots_.get());
  AwaitIdle();
  std::memcpy(all.data(), pinned_ballots_.get(), bytes);
  return all;
}

void Team::AwaitIdle() {
  const Seconds start = SteadyNow();
  while (!gpu_.IsIdle()) peers_->Watch(SteadyNow() - start);
}

}  // namespace lockstep::cuda
