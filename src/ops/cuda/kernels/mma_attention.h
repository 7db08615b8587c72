#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/cuda/kernels/kv_layout.h"
#include "ops/dtype.h"

// Attention on tensor cores, in three kernels: PrepareHeads, AttendTiles and MergeSegments.
namespace lockstep::cuda {

inline constexpr int kHeadWarps = 4;  // In a block of any of them.
inline constexpr int kTaskQueries = 16 * kHeadWarps;

// Zeros pad a head to whole parts. A block computes all scores, and one part of a result, which is
// as much as its registers hold.
constexpr int PartWidth(int head_dim) { return head_dim <= 64 ? 64 : 128; }
constexpr int PartsOf(int head_dim) { return (head_dim + 127) / 128; }
constexpr int PaddedHead(int head_dim) { return PartsOf(head_dim) * PartWidth(head_dim); }

// Heads, and the steps of a HeadTransform. Each pointer but `x` may be null.
struct HeadSource {
  View x;
  const float* gain;
  float epsilon;
  View angles;
  int pairs;
  const float* factors;
};

// Blocks are rows in x. A warp takes one query head, or the key and the value of one KV head.
struct PrepareArgs {
  CacheView cache;
  DType dtype;  // The cache's.
  const CacheSlot* slots;
  int rows;
  int heads;     // Of queries. Zero if there are none.
  int kv_heads;  // Zero if nothing is stored.
  HeadSource query;
  HeadSource key;
  HeadSource value;
  // [row, head, padded head], as pairs of factors. Within each 16 pairs, pair 4 j + t is at
  // 4 t + j, so that one vector has a lane's share of two multiplications.
  std::uint32_t* queries;
};

// Blocks are KV heads in x and layers in y.
struct PoisonArgs {
  CacheView cache;  // The first layer.
  std::int64_t layer_bytes;
  CacheSlot first;
};

// Some queries of a sequence, which are numbered by row and then by head within a KV head, and the
// keys that one block takes them through.
struct AttentionTask {
  int first_row;  // The sequence's, in the batch.
  int start;      // Its position.
  int rows;
  int table;  // The block of position p is tables[table + p / block_size].
  int first_query;
  int queries;
  KeyRange keys;
  // If the sequence is split, the record of query q for segment s is
  // records + s * rows * group + q. Otherwise the block merges segments and writes the result.
  bool split;
  int records;
};

// A row of a split sequence.
struct SplitRow {
  int row;
  int first_record;  // That of its first query for its first segment.
  int record_stride;
  int segments;
};

// AttendTiles has a block in x for each task, KV head and part. MergeSegments has split rows in x,
// a warp for each head in y, and parts in z.
struct TileArgs {
  CacheView cache;
  DType dtype;  // The cache's.
  Sight sight;
  ChosenKeys chosen;
  const int* tables;
  const std::uint32_t* queries;
  const AttentionTask* tasks;
  int task_count;
  const SplitRow* split_rows;
  int split_row_count;
  float scale;  // For logarithms to base 2.
  float* records;
  TypedView out;
  // These are optional.
  const float* sinks;
  const float* factors;
  View gate;

  constexpr int value_parts() const { return PartsOf(cache.value_dim); }
  // A record has, for each KV head and part, weighted sums of values, then a maximum and a sum.
  constexpr int columns() const { return cache.kv_heads * value_parts(); }
  constexpr int column_floats() const { return PartWidth(cache.head_dim) + 4; }
  constexpr float* Record(int record, int column) const {
    return records + (std::int64_t{record} * columns() + column) * column_floats();
  }
};

extern const Kernel<PrepareArgs> kPrepareHeads;
extern const Kernel<PoisonArgs> kPoisonSlots;
const Kernel<TileArgs>& AttendTilesFor(DType cache, int head_dim, bool chosen);
extern const Kernel<TileArgs> kMergeSegments;

}  // namespace lockstep::cuda
