#pragma once

#include <cstdint>

#include "ops/cuda/kernels/kernel.h"

// The kernel that shows what a card's tensor cores compute.
namespace lockstep::cuda {

// The operands of one instruction: sums[m][n] += a[m] . b[n].
struct ProbeTile {
  static constexpr int kRows = 16;
  static constexpr int kCols = 8;
  static constexpr int kDepth = 16;

  std::uint16_t a[kRows][kDepth];
  std::uint16_t b[kCols][kDepth];
  float sums[kRows][kCols];
};

// A block is one warp, and takes one tile.
struct ProbeArgs {
  ProbeTile* tiles;
  DType dtype;  // Float16 or bfloat16.
};

extern const Kernel<ProbeArgs> kProbeTensorCores;

}  // namespace lockstep::cuda
