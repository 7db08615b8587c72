#pragma once

#include <cstddef>
#include <span>

#include "base/ids.h"
#include "ops/cpu/pages.h"
#include "ops/kv_cache.h"

namespace lockstep::cpu {

// The CPU's KV cache, as [block, layer, head, tile], with the tiles of kernels/kernels.h. A block
// is contiguous, so only the blocks that have been used take up memory. Threads may store to
// different heads or positions at once.
class TiledCache final : public KvCache {
 public:
  TiledCache(const KvShape& shape, int blocks);  // Throws std::bad_alloc.

  const KvShape& shape() const { return shape_; }

  // The tile that holds `position` of the sequence that owns `blocks`.
  std::byte* Tile(std::span<const BlockId> blocks, int position, int layer, int head) const;

  // Narrows one head's key and value into the place of `position` in its tile.
  void Store(const float* key, const float* value, int position, std::byte* tile) const;

  void Poison(BlockId block, int first_slot) override;

 private:
  KvShape shape_;
  int blocks_;
  std::size_t tile_bytes_;
  Pages pages_;
};

}  // namespace lockstep::cpu
