#include "ops/cuda/graph_cache.h"

#include <algorithm>
#include <new>
#include <utility>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep::cuda {
namespace {

// Graphs take device memory by the launch. This is about 100 steps of a model with 40 layers.
constexpr std::int64_t kMostLaunches = 65536;
constexpr int kMostEntries = 512;

std::vector<Ballot> BallotsOf(Team* team, const Ballot& own) {
  return team != nullptr ? team->Vote(own) : std::vector{own};
}

bool AnyDeclined(const std::vector<Ballot>& ballots) {
  return std::ranges::any_of(ballots, [](const Ballot& ballot) { return ballot.declined != 0; });
}

}  // namespace

Gpu::Graph GraphCache::Find(const Recording& recording, bool declined, Team* team) {
  if (recording.gathers.empty()) team = nullptr;
  std::vector<Ballot> ballots =
      BallotsOf(team, {.digest = recording.Digest(),
                       .launches = Count(recording.launches) + Count(recording.gathers),
                       .declined = declined ? 1 : 0});
  if (AnyDeclined(ballots)) return nullptr;

  Entries& entries = team != nullptr ? shared_ : own_;
  const auto found = std::ranges::find(entries, ballots, &Entry::ballots);
  if (found == entries.end()) {
    entries.push_front({std::move(ballots), recording});
    Trim(entries);
    return nullptr;
  }
  CHECK(found->recording == recording, "two recordings have one digest");
  entries.splice(entries.begin(), entries, found);
  if (found->graph != nullptr) return found->graph;

  found->graph = Capture(recording, team);
  if (AnyDeclined(BallotsOf(team, {.declined = found->graph == nullptr ? 1 : 0}))) {
    for (Entry& entry : entries) entry.graph = nullptr;
    return nullptr;
  }
  ++captures_;
  return found->graph;
}

void GraphCache::Clear() {
  shared_.clear();
  own_.clear();
}

void GraphCache::Trim(Entries& entries) {
  std::int64_t launches = 0;
  auto end = entries.begin();
  for (int kept = 0; end != entries.end() && kept < kMostEntries; ++end, ++kept) {
    launches += std::ranges::max(end->ballots, {}, &Ballot::launches).launches;
    if (launches > kMostLaunches) break;
  }
  entries.erase(end, entries.end());
}

Gpu::Graph GraphCache::Capture(const Recording& recording, Team* team) {
  try {
    return gpu_.Capture([&] { recording.Queue(gpu_, team, /*paced=*/false); });
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace lockstep::cuda
