#pragma once

#include <cstdint>
#include <list>
#include <vector>

#include "ops/cuda/gpu.h"
#include "ops/cuda/recording.h"
#include "ops/cuda/team.h"

namespace lockstep::cuda {

// Graphs for the recordings that recur. `gpu` must outlive it.
//
// NCCL requires all ranks to capture an exchange together, and to replay the graphs of one capture
// together. But their grids differ, so a step can recur on one rank and be new on another. So the
// ranks vote before each step with exchanges, and every decision about such steps follows from the
// ballots alone, which all ranks see alike.
class GraphCache {
 public:
  explicit GraphCache(Gpu& gpu) : gpu_(gpu) {}

  // The graph of `recording`. It is null the first time that a recording is seen, since many never
  // return, and if any rank has `declined` or is short of memory. If the recording has gathers, all
  // ranks of `team` call this together.
  Gpu::Graph Find(const Recording& recording, bool declined, Team* team);

  // Forgets every recording, and destroys its graph.
  void Clear();

  int captures() const { return captures_; }

 private:
  struct Entry {
    std::vector<Ballot> ballots;
    Recording recording;
    Gpu::Graph graph;
  };
  using Entries = std::list<Entry>;  // The last used comes first.

  static void Trim(Entries& entries);
  Gpu::Graph Capture(const Recording& recording, Team* team);

  Gpu& gpu_;
  Entries
      shared_;  // Steps with exchanges. Every rank has the same ballots here, in the same order.
  Entries own_;
  int captures_ = 0;
};

}  // namespace lockstep::cuda
