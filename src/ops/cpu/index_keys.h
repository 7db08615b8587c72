#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "base/ids.h"
#include "ops/ops.h"

namespace lockstep::cpu {

// A view of the indexers' keys in a cache, which are [block, layer, IndexSlot, dimension].
class IndexKeys {
 public:
  // Those of block b start at `data` + b * `block_bytes`.
  IndexKeys(const KvShape& shape, std::byte* data, int blocks, std::int64_t block_bytes)
      : shape_(shape), data_(data), blocks_(blocks), block_bytes_(block_bytes) {}

  const KvShape& shape() const { return shape_; }

  // The key at `position` of the sequence that owns `blocks`.
  std::byte* At(std::span<const BlockId> blocks, int position, int layer) const;

  // Implements Ops::StoreIndexKeys. `ops` transforms the keys.
  void Store(Ops& ops, Matrix k, std::span<const SequenceSpan> sequences,
             const IndexerSpec& spec) const;

  // As in KvCache, but with large numbers, since a NaN would score zero and go unnoticed.
  void Poison(BlockId block, int first_slot) const;

 private:
  KvShape shape_;
  std::byte* data_;
  int blocks_;
  std::int64_t block_bytes_;
};

}  // namespace lockstep::cpu
