#pragma once

#include "ops/activation.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/elementwise.h"
#include "ops/rope_growth.h"

// Kernels that compute each row of their result by itself.
namespace lockstep::cuda {

// Elementwise kernels take columns in x and rows in y, of threads and of blocks, and stride over
// what the grid does not cover.
inline constexpr int kRowThreads = 256;

// A launch may have several, one for each block in z.
struct CopyArgs {
  TypedView x;
  TypedView out;
  int rows;
  int cols;
  const int* from_rows;  // Optional, like the next two.
  const int* to_rows;
  const int* to_cols;
};

struct PairArgs {
  View first;
  View second;
  TypedView out;
  int rows;
  int cols;
};

struct GluArgs {
  PairArgs pairs;  // The gate is the first.
  Activation activation;
};

struct MultiplyArgs {
  PairArgs pairs;  // The factors are the first.
  int run;         // How many columns share a factor.
};

struct MapArgs {
  View x;
  int rows;
  int cols;
  Elementwise function;
};

struct ConvolveArgs {
  View x;
  View deltas;
  View out;
  int rows;
  int cols;
  int taps;
  int groups;
  const int* offsets;
  const float* base;
};

// The columns of the grid are those of one stream. For kMatchStreams, a block is one warp, each
// half of which takes a stream of a row.
struct StreamArgs {
  View first;
  View second;
  TypedView out;
  int rows;
  int streams;
  int width;
};

struct AnglesArgs {
  View angles;
  int rows;
  int pairs;
  const int* positions;
  const float* frequencies;
  float magnitude;
  RopeGrowth growth;
};

// The columns of the grid are the pairs of all heads.
struct RotateArgs {
  View angles;
  View x;
  int rows;
  int pairs;
  int heads;
  int head_dim;
};

// A block is kRowThreads threads: 16 or more in x for each run of `size` columns, and runs in y.
struct NormArgs {
  View x;
  TypedView out;
  int rows;
  int runs;  // In a row.
  int size;
  const float* gain;
  int gains;  // They repeat along the row.
  float epsilon;
};

// A block is one warp, and takes a row.
struct LayerNormArgs {
  View x;
  View out;
  int rows;
  int cols;
  const float* gain;
  const float* bias;
  float epsilon;
};

extern const Kernel<CopyArgs> kCopyRows;
extern const Kernel<PairArgs> kZero;  // It reads neither input.
extern const Kernel<PairArgs> kAdd;
extern const Kernel<MultiplyArgs> kMultiply;
extern const Kernel<MapArgs> kMap;
extern const Kernel<GluArgs> kGlu;
extern const Kernel<PairArgs> kSigmoidGate;
extern const Kernel<ConvolveArgs> kConvolve;
extern const Kernel<StreamArgs> kMixStreams;
extern const Kernel<StreamArgs> kAddToStreams;
extern const Kernel<StreamArgs> kMatchStreams;
extern const Kernel<AnglesArgs> kRopeAngles;
extern const Kernel<RotateArgs> kRotate;
extern const Kernel<NormArgs> kRmsNorm;
extern const Kernel<LayerNormArgs> kLayerNorm;

}  // namespace lockstep::cuda
