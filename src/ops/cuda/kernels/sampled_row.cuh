#pragma once

#include "ops/cuda/kernels/selection.cuh"

namespace lockstep::cuda {

inline constexpr float kMasked = -math::kInfinity;

// A block's row, and its slice of that. A loop gives each thread the same tokens every time, so a
// barrier is needed only between loops of different kinds.
struct SampledRow {
  __device__ explicit SampledRow(const SampleArgs& args)
      : spec(args.specs[Block().x]),
        logits(args.logits.Row(Block().x)),
        begin(Block().y * kSliceTokens),
        end(min(begin + kSliceTokens, args.cols)),
        slice_count(args.slices),
        slices(args.slice_results + Block().x * args.slices),
        slice(slices[Block().y]),
        progress(args.progress[Block().x]),
        result(args.results[Block().x]),
        shared(Shared<SelectionShared>()) {}

  // The row that the scores are of.
  __device__ float* reported() const { return spec.reported != nullptr ? spec.reported : logits; }

  // Calls `body(token, row[token])` for this thread's tokens of the slice. A batch is loaded before
  // any call, whose stores would otherwise hold up the next load.
  template <typename Body>
  __device__ void ForEachToken(const float* row, const Body& body) const {
    constexpr int kBatch = 8;
    for (int first = begin + Thread().x; first < end; first += kBatch * Threads().x) {
      float values[kBatch];
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        values[i] = first + i * Threads().x < end ? row[first + i * Threads().x] : 0;
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i * Threads().x < end) body(first + i * Threads().x, values[i]);
      }
    }
  }

  // The same for the first `count` listed tokens.
  template <typename Body>
  __device__ void ForEachListed(const float* row, int count, const Body& body) const {
    for (int i = Thread().x; i < count; i += Threads().x) body(spec.listed[i], row[spec.listed[i]]);
  }

  template <typename Body>
  __device__ void ForEachSlice(const Body& body) const {
    for (int i = Thread().x; i < slice_count; i += Threads().x) body(slices[i]);
  }

  __device__ void List(int token) const { spec.listed[atomicAdd(&progress.listed, 1)] = token; }

  const RowSpec spec;
  float* logits;
  int begin;
  int end;
  int slice_count;
  SliceResult* slices;
  SliceResult& slice;
  RowProgress& progress;
  RowResult& result;
  SelectionShared& shared;
};

}  // namespace lockstep::cuda
