#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/activation.h"
#include "ops/cpu/isa.h"
#include "ops/delta_net.h"
#include "ops/dtype.h"
#include "ops/elementwise.h"
#include "ops/kv_cache.h"

// The inner loops of everything but matrix products, as one table for each instruction set.
// Kernels run on the calling thread, in whatever float mode it has.
namespace lockstep::cpu {

// Every kernel works on vectors of this many floats, whatever the width of a register.
inline constexpr int kLanes = 16;

// The weight of a row's best token in top-p's fixed point.
inline constexpr float kUnitWeight = 0x1p40F;

struct RowSummary {
  float max;
  bool finite;
};

// math::GumbelNoise, which a kernel may not inline.
double GumbelNoise(std::uint32_t bits);

struct SamplingKernels {
  RowSummary (*summarize)(const float* row, int count);
  // out = (row - shift) / divisor. `out` may be `row`.
  void (*rescale)(const float* row, int count, float shift, float divisor, float* out);
  // The sum of exp(row - shift).
  double (*sum_exp)(const float* row, int count, float shift);
  // Writes the indices whose value is at least `floor`, in order, and returns how many.
  int (*collect)(const float* row, int count, float floor, int* indices);
  // Sets weights[i] to exp(row[i]) * kUnitWeight where row[i] >= floor, and returns the sum of
  // their integer parts. No value may be above zero.
  std::uint64_t (*weigh)(const float* row, int count, float floor, float* weights);
  // argmax(row + noise), for a row whose largest value is zero.
  int (*draw)(const float* row, int count, std::uint64_t seed, int position);
};

struct RowKernels {
  void (*rms_norm)(const float* x, const float* gain, int count, float epsilon, float* out);
  void (*layer_norm)(const float* x, const float* gain, const float* bias, int count, float epsilon,
                     float* out);
  void (*swiglu)(const float* gate, const float* up, int count, float* out);
  void (*geglu)(const float* gate, const float* up, int count, float* out);
  void (*clamped_swiglu)(const float* gate, const float* up, int count, float alpha, float limit,
                         float* out);
  void (*squared_relu)(const float* x, int count, float* out);
  void (*sigmoid_gate)(const float* gate, const float* x, int count, float* out);
  // Each of `factors` multiplies `run` elements of `x`.
  void (*multiply)(const float* factors, int run, const float* x, int count, float* out);
  void (*map)(Elementwise function, int count, float* x);
  // out = fma(x, scale, out).
  void (*add_scaled)(const float* x, float scale, int count, float* out);
  // `angles` holds `pairs` cosines, then as many sines.
  void (*rotate)(const float* angles, int pairs, float* head);
  float (*dot)(const float* a, const float* b, int count);

  // Calls the kernel of `activation`.
  void Glu(const Activation& activation, const float* gate, const float* up, int count,
           float* out) const;
};

// The cache is made of tiles: one head's keys for kLanes positions, as [head_dim, kLanes], then its
// values, as [kLanes, head_dim].
//
// Loads may run this many bytes past a tile. What they find there reaches no result.
inline constexpr std::size_t kTileOverrun = 256;

// Softmax is taken over each aligned span of this many key positions, and spans are then merged.
inline constexpr int kKeySpan = 128;
inline constexpr int kSpanTiles = kKeySpan / kLanes;

// One head of one row. The kernels' operands all have this stride, so it costs them no register.
struct alignas(64) HeadVector {
  float values[KvShape::kMaxLatentKeyDim];
  // Of a softmax in progress, whose result is values / sum, with weights exp(score - max).
  float max;
  float sum;
};

// The keys of a span that a query sees, counted from the span's start. Never empty.
struct KeyRange {
  int begin;
  int end;
};

// A span that is staged from entries has only keys in its tiles. Its values are in *panels* of
// kLanes columns, each [kKeySpan, kLanes], and this many numbers apart. The gap spreads them over a
// cache.
inline constexpr int kPanelStride = (kKeySpan + 2) * kLanes;
// Loads may run through this many panels after the last.
inline constexpr int kPanelOverrun = 3;

struct KeySpan {
  DType dtype;
  int head_dim;
  int value_dim;  // The results use so many columns of the values.
  float scale;
  const std::byte* tiles[kSpanTiles];     // Those that no query sees are never read.
  const std::byte* upcoming[kSpanTiles];  // Tiles whose keys are worth prefetching.
  int upcoming_tiles;

  // These are for a staged span.
  const std::byte* panels;
  const std::byte* const* upcoming_entries;  // Those that are worth prefetching.
  int upcoming_count;
  int entry_bytes;
};

// What a cache that is not made of tiles holds for one position and head.
struct EntryFormat {
  DType dtype;
  int head_dim;
  int value_dim;    // May be zero.
  int first_value;  // Where the value starts among the entry's numbers.
};

// The type of the tiles that are made from entries. A bfloat16 holds every FP8 number.
[[gnu::always_inline]] constexpr DType StagedType(DType dtype) {
  return dtype == DType::kFloat8E4M3 || dtype == DType::kFloat8E5M2 ? DType::kBFloat16 : dtype;
}

struct AttentionKernels {
  // Each query's softmax over its keys in one span. Neither end of the ranges may ever decrease.
  void (*attend)(const KeySpan& span, const HeadVector* queries, const KeyRange* ranges, int count,
                 HeadVector* out);
  void (*merge)(const HeadVector& span, int head_dim, HeadVector& total);
  void (*finish)(const HeadVector& total, int head_dim, float* out);
  // Makes a tile of the keys of kLanes entries, and writes their values from `panels` on.
  void (*stage)(const EntryFormat& format, const std::byte* const* entries, std::byte* tile,
                std::byte* panels);
  // One row's scores for the first `keys` index keys of a span. It writes whole vectors.
  void (*score_index)(const KeySpan& span, int keys, const HeadVector* queries,
                      const float* weights, int heads, float* out);
};

// What one row brings to one head of a Gated DeltaNet. Zeros pad each array to whole vectors.
struct alignas(64) DeltaRow {
  float query[DeltaNetShape::kMaxHeadDim];
  float key[DeltaNetShape::kMaxHeadDim];
  float value[DeltaNetShape::kMaxHeadDim];
  float alpha;
  float beta;
  float* out;  // Null in all the rows of a call or in none. If null, `query` is not read.
};

// What one row brings to one head of a selective scan.
struct ScanRow {
  const float* x;
  const float* b;
  const float* c;
  float alpha;
  float step;
  float skip;
  float* out;  // Null in all the rows of a call or in none.
};

// Some channels of a causal convolution.
struct ConvTaps {
  const float* taps;  // Those for input j begin at j * stride.
  std::ptrdiff_t stride;
  int width;
  const float* bias;  // Optional.
  bool silu;
};

struct RecurrenceKernels {
  // Convolves `count` channels of one row. `inputs` has a row for each tap.
  void (*convolve)(const float* const* inputs, const ConvTaps& conv, int count, float* out);
  // Scales `x` to that Euclidean length.
  void (*normalize)(float* x, int count, float length);
  // Takes S through one row or more. It is kept in strips of columns, each [key_dim, kLanes]. `to`
  // may be `from`.
  void (*advance)(const DeltaRow* rows, int count, int key_dim, int value_dim, const float* from,
                  float* to);
  // Does the same for a selective scan, whose strips have their rows in the order of its sums.
  void (*scan)(const ScanRow* rows, int count, int state_size, int head_dim, const float* from,
               float* to);
};

struct VectorKernels {
  RowKernels rows;
  AttentionKernels attention;
  RecurrenceKernels recurrence;
  SamplingKernels sampling;
};

// `isa` must be one of SupportedIsas().
const VectorKernels& VectorKernelsFor(Isa isa);

// Each exists only on its architecture.
extern const VectorKernels kScalarVectorKernels;
extern const VectorKernels kAvx2VectorKernels;
extern const VectorKernels kAvx512VectorKernels;
extern const VectorKernels kNeonVectorKernels;

}  // namespace lockstep::cpu
