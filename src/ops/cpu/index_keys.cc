#include "ops/cpu/index_keys.h"

#include <algorithm>
#include <vector>

#include "ops/cpu/block_table.h"
#include "ops/cpu/parallel.h"
#include "ops/key_choice.h"
#include "ops/shapes.h"

namespace lockstep::cpu {

std::byte* IndexKeys::At(std::span<const BlockId> blocks, int position, int layer) const {
  const std::ptrdiff_t block = BlockAt(blocks, position, shape_.block_size, blocks_);
  const std::ptrdiff_t key =
      layer * shape_.block_size +
      IndexSlot(position % shape_.block_size, shape_.index.pool, shape_.block_size);
  return data_ + block * block_bytes_ + key * shape_.index.dim * SizeOf(shape_.dtype);
}

void IndexKeys::Store(Ops& ops, Matrix k, std::span<const SequenceSpan> sequences,
                      const IndexerSpec& spec) const {
  CheckIndexStore(k, sequences, spec, shape_);
  const KeyChoice choice{.pool = shape_.index.pool, .first_position = spec.first_position};
  std::vector<SequenceSpan> rows;
  SplitIntoRows(sequences, rows);
  const auto for_rows = [&](bool only_last, const auto& body) {
    ForEachItem(ops.HostThreads(), k.rows, 16 * k.cols, [&](int row, int) {
      if (!only_last || choice.EndsGroup(rows[row].start)) body(rows[row], k.Row(row));
    });
  };
  const auto store = [&](const SequenceSpan& row, const float* key) {
    std::byte* const stored = At(row.blocks, row.start, spec.layer);
    for (int i = 0; i < k.cols; ++i) StoreCached(shape_.dtype, key[i], stored, i);
  };

  if (choice.pool > 1) {
    for_rows(false, store);
    for_rows(true, [&](const SequenceSpan& row, float* mean) {
      std::fill_n(mean, k.cols, 0.0F);
      for (int position = row.start + 1 - choice.pool; position <= row.start; ++position) {
        const std::byte* const stored = At(row.blocks, position, spec.layer);
        for (int i = 0; i < k.cols; ++i) mean[i] += LoadCached(shape_.dtype, stored, i);
      }
      for (int i = 0; i < k.cols; ++i) mean[i] /= static_cast<float>(choice.pool);
    });
  }
  TransformHeads(ops, spec.key, k.cols, k);
  for_rows(true, store);
}

void IndexKeys::Poison(BlockId block, int first_slot) const {
  for (int layer = 0; layer < shape_.index.layers; ++layer) {
    for (int slot = first_slot; slot < shape_.block_size; ++slot) {
      std::byte* const key = At({&block, 1}, slot, layer);
      for (int i = 0; i < shape_.index.dim; ++i) StoreCached(shape_.dtype, 256, key, i);
    }
  }
}

}  // namespace lockstep::cpu
