#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "base/ids.h"
#include "ops/cpu/index_keys.h"
#include "ops/cpu/pages.h"
#include "ops/kv_cache.h"

namespace lockstep::cpu {

// The CPU's KV cache, as [block, layer, head, tile], with the tiles of kernels/kernels.h. A block
// is contiguous, so only the blocks that have been used take up memory. Threads may store to
// different heads or positions at once.
//
// A latent serves as a row and as a column, and chosen keys are read one by one. So a cache with
// either has *entries* in place of each tile: for each position, its key and then any value.
class TiledCache final : public KvCache {
 public:
  // Implements Ops::CreateKvCaches. Throws std::bad_alloc.
  static KvCaches CreateAll(std::span<const KvShape> shapes, int blocks);

  // Block b starts at byte b * `block_bytes` of `pages`.
  TiledCache(const KvShape& shape, int blocks, std::int64_t block_bytes,
             std::shared_ptr<Pages> pages);

  const KvShape& shape() const { return shape_; }
  const IndexKeys& index() const { return index_; }
  bool has_entries() const { return shape_.latent > 0 || shape_.index.layers > 0; }

  // The tile that holds `position` of the sequence that owns `blocks`.
  std::byte* Tile(std::span<const BlockId> blocks, int position, int layer, int head) const;

  // Returns where the entry of `position` lies in its tile.
  std::size_t EntryOffset(int position) const;

  // Narrows one head's key and value into the slot of `position` in its tile. For a latent, `value`
  // is not read.
  void Store(const float* key, const float* value, int position, std::byte* tile) const;

  void Poison(BlockId block, int first_slot) override;

 private:
  KvShape shape_;
  int blocks_;
  std::size_t tile_bytes_;
  std::int64_t block_bytes_;
  std::shared_ptr<Pages> pages_;
  IndexKeys index_;
};

}  // namespace lockstep::cpu
