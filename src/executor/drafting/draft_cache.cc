#include "executor/drafting/draft_cache.h"

#include <algorithm>

#include "models/claims.h"

namespace lockstep {

DraftCache::DraftCache(Ops& ops, const NeuralDrafter& drafter, const Shard& shard, int block_size,
                       int blocks)
    : ops_(ops),
      block_size_(block_size),
      shift_(drafter.shift),
      feature_columns_(SplitOutputs(shard, drafter.width)),
      filled_(blocks) {
  for (const KvShape& shape : WithBlockSize(drafter.kv, block_size))
    kv_.push_back(ops.CreateKvCache(shape, blocks));
  if (!drafter.features) return;
  const int columns = feature_columns_.local().count;
  const int slots = blocks * block_size_;
  const std::int64_t floats = slots * Scratch::Width(columns);
  feature_buffer_ = ops.Allocate(floats);
  features_ = Scratch(feature_buffer_.get(), floats).Take(slots, columns);
}

std::int64_t DraftCache::BytesPerBlock(const NeuralDrafter& drafter, const Shard& shard,
                                       int block_size) {
  const int columns = SplitOutputs(shard, drafter.width).local().count;
  const std::int64_t floats = drafter.features ? block_size * Scratch::Width(columns) : 0;
  std::int64_t bytes = floats * SizeOf(DType::kFloat32);
  for (const KvShape& shape : WithBlockSize(drafter.kv, block_size)) bytes += shape.BytesPerBlock();
  return bytes;
}

void DraftCache::Poison(const BlockTail& tail) {
  for (const auto& cache : kv_) cache->Poison(tail.block, tail.first_slot);
}

void DraftCache::Invalidate(std::span<const SequenceSpan> sequences) {
  for (const auto& [rows, start, blocks] : sequences) {
    for (int index = start / block_size_; index * block_size_ < start + rows; ++index) {
      int& filled = filled_[ToIndex(blocks[index])];
      filled = std::clamp(start - index * block_size_, 0, filled);
    }
  }
}

void DraftCache::InvalidateAll() { std::ranges::fill(filled_, 0); }

PositionRange DraftCache::FirstGap(const BlockTable& table, int end, int& known) const {
  const int blocks = CeilDiv(end, block_size_);
  const auto filled = [&](int index) { return filled_[ToIndex(table[index])]; };
  int index = std::min(known, end / block_size_);
  while (index < blocks && filled(index) == block_size_) ++index;
  known = std::min(index, end / block_size_);
  if (index == blocks) return {end, end};

  const int begin = std::max(index * block_size_ + filled(index), shift_);
  ++index;
  while (index < blocks && filled(index) == 0) ++index;
  return {std::min(begin, end), std::min(index * block_size_, end)};
}

void DraftCache::MarkFilled(const BlockTable& table, PositionRange range) {
  for (int index = range.begin / block_size_; index * block_size_ < range.end; ++index) {
    int& filled = filled_[ToIndex(table[index])];
    filled = std::clamp(range.end - index * block_size_, filled, block_size_);
  }
}

void DraftCache::StoreFeatures(std::span<const SequenceSpan> sequences, Matrix features) {
  ops_.ScatterRows(feature_columns_.LocalColumns(features), SlotsOf(sequences, 0), features_);
}

void DraftCache::LoadFeatures(std::span<const SequenceSpan> sequences, Matrix out) {
  ops_.GatherRows(features_, SlotsOf(sequences, shift_), feature_columns_.LocalColumns(out));
  feature_columns_.Gather(out);
}

std::span<const int> DraftCache::SlotsOf(std::span<const SequenceSpan> sequences, int shift) {
  slots_.clear();
  for (const auto& [rows, start, blocks] : sequences) {
    for (int position = start - shift; position < start - shift + rows; ++position) {
      slots_.push_back(ToIndex(blocks[position / block_size_]) * block_size_ +
                       position % block_size_);
    }
  }
  return slots_;
}

}  // namespace lockstep
