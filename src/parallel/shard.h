#pragma once

#include <span>
#include <vector>

#include "parallel/communicator.h"

// These say which rank computes what. Work is divided by outputs and the results are gathered, so
// no sum ever crosses ranks.
namespace lockstep {

// Consecutive outputs, or heads.
struct IndexRange {
  int first = 0;
  int count = 0;

  IndexRange Times(int width) const { return {first * width, count * width}; }
};

// Which of the ranks that share a model this one is.
struct Shard {
  int rank = 0;
  int size = 1;
  Communicator* communicator = nullptr;  // Borrowed. Only needed to run, and not by a lone rank.
};

// A division of a matrix's columns among the ranks, as one of them sees it.
class Split {
 public:
  Split() = default;
  // Rank r contributes the columns from bounds[r] up to bounds[r + 1]. One that contributes none
  // still holds `least` columns, copies of the next rank's, so that no operation meets an empty
  // matrix.
  Split(const Shard& shard, std::vector<int> bounds, int least);

  const Shard& shard() const { return shard_; }
  std::span<const int> bounds() const { return bounds_; }
  int total() const { return bounds_.back(); }

  // What this rank computes. Never empty.
  IndexRange local() const { return local_; }
  Matrix LocalColumns(Matrix whole) const { return whole.Cols(local_.first, local_.count); }

  // Completes a matrix in which every rank has written what it holds. Throws RankFault.
  void Gather(Matrix whole) const {
    if (shard_.size == 1) return;
    const SplitMatrix split{whole, bounds_};
    shard_.communicator->AllGather({&split, 1});
  }

 private:
  Shard shard_;
  std::vector<int> bounds_{0, 0};
  IndexRange local_;
};

// Divides outputs as evenly as whole tiles allow.
Split SplitOutputs(const Shard& shard, int outputs);

// Heads that share keys in equal groups: attention's query heads, or a recurrence's value heads.
struct HeadSplit {
  IndexRange heads;
  IndexRange groups;  // The groups that `heads` belong to. Each has equally many of them.
  Split columns;      // How the heads' results are divided.
};

// Each rank gets whole groups, or if there are too few, part of one. So a group is on several ranks
// only when it has to be.
HeadSplit SplitHeads(const Shard& shard, int heads, int groups, int head_width);

}  // namespace lockstep
