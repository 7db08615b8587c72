#include "ops/cuda/graph_cache.h"

#include <algorithm>
#include <new>

#include "base/ids.h"

namespace lockstep::cuda {
namespace {

// Graphs take device memory by the launch. This is about 100 steps of a model with 40 layers.
constexpr std::int64_t kMostLaunches = 65536;
constexpr int kMostEntries = 512;

}  // namespace

std::span<const Gpu::Graph> GraphCache::Find(const Recording& recording) {
  const auto found = std::ranges::find(entries_, recording, &Entry::recording);
  if (found != entries_.end()) {
    entries_.splice(entries_.begin(), entries_, found);
    if (found->graphs.empty()) Capture(*found);
    return found->graphs;
  }
  entries_.push_front({recording});
  launches_ += Count(recording.launches);
  while (launches_ > kMostLaunches || Count(entries_) > kMostEntries) {
    launches_ -= Count(entries_.back().recording.launches);
    entries_.pop_back();
  }
  return {};
}

void GraphCache::Capture(Entry& entry) {
  try {
    for (int piece = 0; piece < Count(entry.recording.ends); ++piece) {
      const std::span launches = entry.recording.Piece(piece);
      entry.graphs.push_back(launches.empty() ? nullptr : gpu_.Capture(launches));
    }
    ++captures_;
  } catch (const std::bad_alloc&) {
    for (Entry& each : entries_) each.graphs.clear();
  }
}

}  // namespace lockstep::cuda
