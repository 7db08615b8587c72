#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "cache/slots.h"
#include "draft/neural/neural_drafter.h"
#include "ops/ops.h"

namespace lockstep {

struct PositionRange {
  int begin = 0;
  int end = 0;

  int size() const { return end - begin; }
};

// What a drafter keeps for each slot of the target's first group: the target's features, written
// with the target's row, and its own keys and values, written only once a draft needs them.
//
// Both depend on no token after the slot's. So they are shared, evicted and reused along with the
// target's blocks, and nothing that manages those has to know.
class DraftCache {
 public:
  // The drafter must have a `kv`. `ops` must outlive
  // this.
  DraftCache(Ops& ops, const NeuralDrafter& drafter, const Shard& shard, int block_size,
             int blocks);

  static std::int64_t BytesPerBlock(const NeuralDrafter& drafter, const Shard& shard,
                                    int block_size);

  const KvCaches& kv() const { return kv_; }

  void Poison(const BlockTail& tail);

  // The target has written these rows, so the drafter's are out of date from there on.
  void Invalidate(std::span<const SequenceSpan> sequences);
  void InvalidateAll();

  // The first run of positions below `end` that lack the drafter's rows, or [end, end). The
  // table's first `known` blocks have them all, and it raises that number as far as it looks.
  PositionRange FirstGap(const BlockTable& table, int end, int& known) const;

  // `range` may not begin after the first gap does.
  void MarkFilled(const BlockTable& table, PositionRange range);

  // The matrices have a row for each of the sequences' rows. Loading applies the drafter's shift.
  void StoreFeatures(std::span<const SequenceSpan> sequences, Matrix features);
  void LoadFeatures(std::span<const SequenceSpan> sequences, Matrix out);

 private:
  std::span<const int> SlotsOf(std::span<const SequenceSpan> sequences, int shift);

  Ops& ops_;
  int block_size_;
  int shift_;
  KvCaches kv_;  // All of them use every block, so each has its own memory.
  Split feature_columns_;
  Buffer feature_buffer_;
  Matrix features_;          // A row for each slot, with this rank's columns.
  std::vector<int> filled_;  // For each block, how many of its first slots are up to date.
  std::vector<int> slots_;
};

}  // namespace lockstep
