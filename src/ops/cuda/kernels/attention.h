#pragma once

#include "ops/cuda/kernels/kernel.h"
#include "ops/cuda/kernels/kv_layout.h"
#include "ops/dtype.h"

namespace lockstep::cuda {

// Softmax is taken over each aligned span of this many key positions, and spans are then merged.
inline constexpr int kKeySpan = 128;
inline constexpr int kBundleQueries = 16;
// A block computes all scores, and one part of the results, of at most so many dimensions.
inline constexpr int kPartDims = 256;

// Blocks are rows in x. A thread takes one vector of a key or a value.
struct StoreArgs {
  CacheView cache;
  View k;
  View v;
  const CacheSlot* slots;
  int rows;
};

// Queries that go through the cache together. Those of one sequence and KV head are numbered by
// row, then by head.
struct QueryBundle {
  int first_row;  // The sequence's, in the batch.
  int start;      // Its position.
  int rows;
  int table;  // The block of position p is tables[table + p / block_size].
  int first_query;
  int queries;
  int partials;  // If blocks share the bundle: where its [span, query] results wait. Otherwise -1.
};

// Attend has kKeySpan threads. Its blocks are bundles in x, KV heads and parts in y, and in z the
// shares of a bundle's spans. Its launch adds shared memory for a bundle's queries and a tile's
// values, as floats. MergeSpans has the same x and y, and its warps take the queries in turn.
inline constexpr int kMergeWarps = 4;
struct AttentionArgs {
  CacheView cache;
  View q;
  View out;
  const QueryBundle* bundles;
  int bundle_count;
  const int* tables;
  Sight sight;
  ChosenKeys chosen;
  float scale;
  const float* sinks;  // Optional.
  float* partials;

  constexpr int parts() const { return (cache.value_dim + kPartDims - 1) / kPartDims; }
  constexpr int columns() const { return cache.kv_heads * parts(); }
  constexpr int part_dims() const { return cache.dims < kPartDims ? cache.dims : kPartDims; }
  // The floats of one query's result for a span and part: its values, its maximum and its sum.
  constexpr int partial_floats() const { return part_dims() + 4; }

  constexpr KeyRange KeysOf(const QueryBundle& bundle, int query) const {
    return sight.KeysOf(bundle.start, bundle.rows, (bundle.first_query + query) / sight.group);
  }
  // Returns the keys that any query of the bundle sees.
  constexpr KeyRange KeysOf(const QueryBundle& bundle) const {
    return {KeysOf(bundle, 0).begin, KeysOf(bundle, bundle.queries - 1).end};
  }
};

struct CacheKernels {
  Kernel<StoreArgs> store;
  Kernel<AttentionArgs> attend;
};

const CacheKernels& CacheKernelsFor(DType dtype);
extern const Kernel<AttentionArgs> kMergeSpans;

}  // namespace lockstep::cuda
