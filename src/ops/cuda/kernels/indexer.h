#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/dtype.h"
#include "ops/key_choice.h"

// The kernels of Ops::StoreIndexKeys and Ops::ChooseKeys. Their blocks are rows in x.
namespace lockstep::cuda {

inline constexpr int kIndexThreads = 128;
inline constexpr int kSelectKeysThreads = 512;

// Zeros pad an index key, and the queries of a row, to multiples of these.
inline constexpr int kIndexDimStep = 16;
inline constexpr int kIndexHeadStep = 8;

// One indexer's keys, which are [block, IndexSlot, padded dimension].
struct IndexView {
  std::byte* data;
  std::int64_t block_bytes;
  int block_size;
  int dim;
  int padded_dim;
  DType dtype;
};

struct IndexRow {
  int table;  // The block of position p is tables[table + p / block_size].
  int position;
};

struct IndexArgs {
  IndexView keys;
  KeyChoice choice;
  const int* tables;
  const IndexRow* rows;
  int row_count;
  View x;          // The rows' keys or queries.
  bool only_last;  // StoreIndexKeys passes over the rows that do not end a group.

  // These serve the choice. The blocks that score share a row's keys in y.
  int heads;
  View weights;  // Optional.
  View scores;
  View chosen;

  constexpr std::byte* KeyAt(int table, int position) const {
    const int slot = IndexSlot(position % keys.block_size, choice.pool, keys.block_size);
    return keys.data + tables[table + position / keys.block_size] * keys.block_bytes +
           slot * keys.padded_dim * SizeOf(keys.dtype);
  }

  constexpr int padded_heads() const {
    return (heads + kIndexHeadStep - 1) / kIndexHeadStep * kIndexHeadStep;
  }
  // The numbers from one query to the next in shared memory. The gap spreads them over its banks.
  constexpr int query_stride() const { return keys.padded_dim + 8; }
};

extern const Kernel<IndexArgs> kStoreIndexKeys;
extern const Kernel<IndexArgs> kPoolIndexKeys;
// A launch of either adds shared memory for a row's padded queries, as floats or as factors.
extern const Kernel<IndexArgs> kScoreKeys;
const Kernel<IndexArgs>& ScoreKeysOnTensorCores(DType cache);
extern const Kernel<IndexArgs> kSelectKeys;

}  // namespace lockstep::cuda
