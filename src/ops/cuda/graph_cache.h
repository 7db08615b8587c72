#pragma once

#include <cstdint>
#include <list>
#include <span>
#include <vector>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

// The launches of a step, in pieces: ranks exchange activations between one and the next.
struct Recording {
  std::vector<Launch> launches;
  std::vector<int> ends;  // Of each piece.

  std::span<const Launch> Piece(int piece) const {
    return std::span(launches).first(ends[piece]).subspan(piece == 0 ? 0 : ends[piece - 1]);
  }
  bool operator==(const Recording&) const = default;
};

// Graphs for the recordings that recur. `gpu` must outlive it.
class GraphCache {
 public:
  explicit GraphCache(Gpu& gpu) : gpu_(gpu) {}

  // A graph for each piece, null for an empty one; valid until the next call. There are none the
  // first time that a recording is seen, since many never return, nor if memory is short.
  std::span<const Gpu::Graph> Find(const Recording& recording);

  int captures() const { return captures_; }

 private:
  struct Entry {
    Recording recording;
    std::vector<Gpu::Graph> graphs;
  };

  void Capture(Entry& entry);

  Gpu& gpu_;
  std::list<Entry> entries_;  // The last used comes first.
  std::int64_t launches_ = 0;
  int captures_ = 0;
};

}  // namespace lockstep::cuda
