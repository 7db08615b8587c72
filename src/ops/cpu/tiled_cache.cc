#include "ops/cpu/tiled_cache.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <limits>
#include <utility>

#include "ops/cpu/block_table.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/dtype.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

static_assert(KvShape::kBlockMultiple % kLanes == 0);

template <DType kType>
[[gnu::flatten]] void StoreAs(const float* key, const float* value, int head_dim, int slot,
                              std::byte* tile) {
  constexpr std::size_t kBytes = SizeOf(kType);
  // A key is a column of its tile, so it touches every line. Stores would fetch them one by one.
  for (std::size_t at = 0; at < kLanes * head_dim * kBytes; at += kCacheLine) {
    PrefetchToWrite(tile + at);
  }
  std::array<decltype(NarrowForCache<kType>(0)), KvShape::kMaxHeadDim> narrow;
  std::transform(key, key + head_dim, narrow.begin(),
                 [](float x) { return NarrowForCache<kType>(x); });
  for (int i = 0; i < head_dim; ++i) {
    std::memcpy(tile + (i * kLanes + slot) * kBytes, &narrow[i], kBytes);
  }
  std::transform(value, value + head_dim, narrow.begin(),
                 [](float x) { return NarrowForCache<kType>(x); });
  std::memcpy(tile + (kLanes + slot) * head_dim * kBytes, narrow.data(), head_dim * kBytes);
}

template <DType kType>
[[gnu::flatten]] void NarrowRowAs(const float* row, int count, std::byte* out) {
  std::transform(row, row + count, reinterpret_cast<decltype(NarrowForCache<kType>(0))*>(out),
                 [](float x) { return NarrowForCache<kType>(x); });
}

}  // namespace

KvCaches TiledCache::CreateAll(std::span<const KvShape> shapes, int blocks) {
  const std::int64_t block_bytes = SharedBlockBytes(shapes);
  const auto pages = std::make_shared<Pages>(blocks * block_bytes + kTileOverrun);
  KvCaches caches;
  for (const KvShape& shape : shapes) {
    caches.push_back(std::make_unique<TiledCache>(shape, blocks, block_bytes, pages));
  }
  return caches;
}

TiledCache::TiledCache(const KvShape& shape, int blocks, std::int64_t block_bytes,
                       std::shared_ptr<Pages> pages)
    : shape_(shape),
      blocks_(blocks),
      tile_bytes_(kLanes * shape.entry_dim() * SizeOf(shape.dtype)),
      block_bytes_(block_bytes),
      pages_(std::move(pages)),
      index_(shape,
             pages_->data() +
                 tile_bytes_ * shape.layers * shape.kv_heads * (shape.block_size / kLanes),
             blocks, block_bytes) {
  CheckCache(shape);
}

std::byte* TiledCache::Tile(std::span<const BlockId> blocks, int position, int layer,
                            int head) const {
  const std::ptrdiff_t block = BlockAt(blocks, position, shape_.block_size, blocks_);
  const std::ptrdiff_t run = std::ptrdiff_t{layer} * shape_.kv_heads + head;
  const int slot = position % shape_.block_size;
  return pages_->data() + block * block_bytes_ +
         (run * shape_.block_size + slot) / kLanes * tile_bytes_;
}

std::size_t TiledCache::EntryOffset(int position) const {
  return position % kLanes * (tile_bytes_ / kLanes);
}

void TiledCache::Store(const float* key, const float* value, int position, std::byte* tile) const {
  using enum DType;
  // In the order of DType.
  static constexpr std::array kStores{StoreAs<kFloat32>, StoreAs<kFloat16>, StoreAs<kBFloat16>,
                                      StoreAs<kFloat8E4M3>, StoreAs<kFloat8E5M2>};
  static constexpr std::array kNarrowRows{NarrowRowAs<kFloat32>, NarrowRowAs<kFloat16>,
                                          NarrowRowAs<kBFloat16>, NarrowRowAs<kFloat8E4M3>,
                                          NarrowRowAs<kFloat8E5M2>};
  const int dims = shape_.head_dim;
  if (!has_entries()) {
    return kStores.at(ToIndex(shape_.dtype))(key, value, dims, position % kLanes, tile);
  }
  const auto narrow = kNarrowRows.at(ToIndex(shape_.dtype));
  std::byte* const entry = tile + EntryOffset(position);
  narrow(key, dims, entry);
  if (shape_.latent == 0) narrow(value, dims, entry + dims * SizeOf(shape_.dtype));
}

void TiledCache::Poison(BlockId block, int first_slot) {
  index_.Poison(block, first_slot);
  std::array<float, KvShape::kMaxLatentKeyDim> nans;
  nans.fill(std::numeric_limits<float>::quiet_NaN());
  for (int layer = 0; layer < shape_.layers; ++layer) {
    for (int head = 0; head < shape_.kv_heads; ++head) {
      for (int slot = first_slot; slot < shape_.block_size; ++slot) {
        Store(nans.data(), nans.data(), slot, Tile({&block, 1}, slot, layer, head));
      }
    }
  }
}

}  // namespace lockstep::cpu
