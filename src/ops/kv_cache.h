#pragma once

#include <cstdint>
#include <span>

#include "base/ids.h"
#include "ops/dtype.h"

namespace lockstep {

struct KvShape {
  static constexpr int kBlockMultiple = 16;
  static constexpr int kMaxHeadDim = 256;

  int layers = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int block_size = kBlockMultiple;  // Positions in a block; a multiple of kBlockMultiple.
  DType dtype = DType::kBFloat16;   // Finite values beyond its range saturate.

  std::int64_t BytesPerBlock() const {
    return std::int64_t{2} * layers * kv_heads * head_dim * block_size * SizeOf(dtype);
  }
};

// Keys and values on the device, in blocks. It does not know which blocks are in use.
class KvCache {
 public:
  virtual ~KvCache() = default;

  // Fills a block's slots from `first_slot` on with NaN in every layer, so that a test can show
  // that nothing reads them.
  virtual void Poison(BlockId block, int first_slot) = 0;
};

// Consecutive tokens of one sequence. The spans of a batch cover its rows in order.
struct SequenceSpan {
  int rows = 0;
  int start = 0;  // The position of the first row.
  // Position p lives in slot p % block_size of blocks[p / block_size]. Covers start + rows.
  std::span<const BlockId> blocks;
};

}  // namespace lockstep
