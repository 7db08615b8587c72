#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"
#include "ops/dtype.h"

namespace lockstep {

// The keys of indexers (Ops::ChooseKeys), one for each position and indexer. They follow the layers
// in the same blocks, and have the same type.
struct IndexShape {
  static constexpr int kMaxDim = 256;
  static constexpr int kMaxHeads = 64;  // Of the queries.

  int layers = 0;  // Those that have an indexer.
  int dim = 0;
  int pool = 1;  // So many positions are scored and chosen together. It divides 16.
};

// What one block holds for a group of attention layers.
struct KvShape {
  static constexpr int kBlockMultiple = 16;
  static constexpr int kMaxHeadDim = 512;  // And the most that `latent` may be.
  static constexpr int kMaxLatentKeyDim = 576;

  int layers = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int block_size = kBlockMultiple;  // Positions in a block; a multiple of kBlockMultiple.
  DType dtype = DType::kBFloat16;   // Finite values beyond its range saturate.
  // If not zero, no values are stored: the first `latent` dimensions of a key are its value too.
  // It is less than `head_dim`.
  int latent = 0;
  IndexShape index;

  int value_dim() const { return latent > 0 ? latent : head_dim; }
  // The numbers that one head stores for a position.
  int entry_dim() const { return latent > 0 ? head_dim : 2 * head_dim; }

  std::int64_t BytesPerBlock() const {
    const std::int64_t numbers =
        std::int64_t{layers} * kv_heads * entry_dim() + std::int64_t{index.layers} * index.dim;
    return numbers * block_size * SizeOf(dtype);
  }
};

// The size of a block that can serve any of `shapes`.
inline std::int64_t SharedBlockBytes(std::span<const KvShape> shapes) {
  std::int64_t bytes = 0;
  for (const KvShape& shape : shapes) bytes = std::max(bytes, shape.BytesPerBlock());
  return bytes;
}

// Keeps infinities and NaNs. Compares integers, which the compiler can vectorise.
constexpr float SaturateFinite(float x, float most) {
  const auto bits = std::bit_cast<std::int32_t>(x);
  const std::int32_t magnitude = bits & 0x7FFFFFFF;
  const std::int32_t excess = std::max(magnitude - std::bit_cast<std::int32_t>(most), 0);
  return std::bit_cast<float>(bits - (magnitude < 0x7F800000 ? excess : 0));
}

// What a cache of that type holds for `x`.
template <DType kType>
constexpr auto NarrowForCache(float x) {
  if constexpr (kType == DType::kFloat32) {
    return x;
  } else if constexpr (kType == DType::kFloat16) {
    return FloatToFloat16(SaturateFinite(x, 65504));
  } else if constexpr (kType == DType::kBFloat16) {
    return FloatToBFloat16(SaturateFinite(x, 0x1.FEp127F));
  } else {
    return FloatToFloat8<kType>(x);
  }
}

// These two write and read number `i` of a cached row, whose type is known only at run time.
constexpr void StoreCached(DType dtype, float x, void* row, int i) {
  if (dtype == DType::kFloat32) {
    static_cast<float*>(row)[i] = x;
  } else if (SizeOf(dtype) == 2) {
    static_cast<std::uint16_t*>(row)[i] = dtype == DType::kFloat16
                                              ? NarrowForCache<DType::kFloat16>(x)
                                              : NarrowForCache<DType::kBFloat16>(x);
  } else {
    static_cast<std::uint8_t*>(row)[i] = dtype == DType::kFloat8E4M3
                                             ? NarrowForCache<DType::kFloat8E4M3>(x)
                                             : NarrowForCache<DType::kFloat8E5M2>(x);
  }
}

constexpr float LoadCached(DType dtype, const void* row, int i) {
  if (dtype == DType::kFloat32) return static_cast<const float*>(row)[i];
  if (SizeOf(dtype) == 2) {
    const std::uint16_t bits = static_cast<const std::uint16_t*>(row)[i];
    return dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
  }
  const std::uint8_t bits = static_cast<const std::uint8_t*>(row)[i];
  return dtype == DType::kFloat8E4M3 ? Float8E4M3ToFloat(bits) : Float8E5M2ToFloat(bits);
}

// Consecutive tokens of one sequence. The spans of a batch cover its rows in order.
struct SequenceSpan {
  int rows = 0;
  int start = 0;  // The position of the first row.
  // Position p lives in slot p % block_size of blocks[p / block_size]. Covers start + rows.
  std::span<const BlockId> blocks;
};

// Replaces `rows` with a span for each row of `sequences`.
inline void SplitIntoRows(std::span<const SequenceSpan> sequences,
                          std::vector<SequenceSpan>& rows) {
  rows.clear();
  for (const SequenceSpan& sequence : sequences) {
    for (int row = 0; row < sequence.rows; ++row) {
      rows.push_back({.rows = 1, .start = sequence.start + row, .blocks = sequence.blocks});
    }
  }
}

class KvCache;

// Where a batch's rows lie in one cache. It serves all layers of that cache, so a device lays out
// the block tables once. It borrows the cache, the spans and their blocks, which may not change.
struct AttentionPlan {
  AttentionPlan(KvCache& kv_cache, std::span<const SequenceSpan> spans)
      : cache(kv_cache), sequences(spans) {}
  virtual ~AttentionPlan() = default;

  KvCache& cache;
  std::span<const SequenceSpan> sequences;
};

// Keys and values on the device, in blocks. It does not know which blocks are in use.
class KvCache {
 public:
  virtual ~KvCache() = default;

  virtual std::unique_ptr<AttentionPlan> Plan(std::span<const SequenceSpan> sequences) {
    return std::make_unique<AttentionPlan>(*this, sequences);
  }

  // Fills a block's slots from `first_slot` on with NaN in every layer, so that a test can show
  // that nothing reads them.
  virtual void Poison(BlockId block, int first_slot) = 0;
};

using KvCaches = std::vector<std::unique_ptr<KvCache>>;

}  // namespace lockstep
