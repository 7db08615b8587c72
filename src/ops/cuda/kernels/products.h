#pragma once

#include <cstddef>

#include "ops/cuda/kernels/weights.h"

namespace lockstep::cuda {

struct Factor {
  WeightView weight;
  const float* bias = nullptr;  // Optional.
};

// Rows that one block multiplies: positions in a queue, all for one expert.
struct Panel {
  int expert;
  int first;
  int rows;
};

// The visits of rows to experts, grouped by expert on the device.
struct Visits {
  int* experts = nullptr;  // Of each visit.
  int* queue = nullptr;    // The visit at each position.
  Panel* panels = nullptr;
  int* panel_count = nullptr;
};

// Orders, pads and rounds activations for a weight. Blocks are rows in x, and runs of kNarrowInputs
// in y.
inline constexpr int kNarrowThreads = 128;
inline constexpr int kNarrowInputs = 1024;
struct NarrowArgs {
  WeightView weight;
  const Factor* by_expert;  // If set, with `experts` for each row, it replaces `weight`.
  const int* experts;
  View x;
  int rows;
  int repeats;  // So many rows in turn come from one row of `x`.
  std::byte* out;
  std::ptrdiff_t out_stride;
};

struct Product {
  Factor factor;
  const Factor* by_expert = nullptr;  // For a mixture, it replaces `factor`.
  const std::byte* x = nullptr;       // As NarrowRows leaves it.
  std::ptrdiff_t x_stride = 0;
  View out;
  bool accumulate = false;
};

// A block takes a panel of rows and a few outputs. Its threads are lanes in x, warps that take
// different spans in y, and warps that take different rows in z. Blocks count panels and then
// outputs in x, so that those which share weights run together, and products in y.
struct ProductArgs {
  static constexpr int kMaxProducts = 4;
  static constexpr int kMaxWarps = 8;
  static constexpr int kMaxRowWarps = 4;

  Product products[kMaxProducts];
  int rows;
  int panels;     // In the grid.
  Visits visits;  // Optional.
};

struct ProductKernel {
  Kernel<ProductArgs> kernel;
  int rows;  // That a warp takes.
  int outputs;
};

// The kernel for up to kFewRows rows has more warps to keep memory busy. The other has more sums
// in registers.
inline constexpr int kFewRows = 8;
const ProductKernel& FloatKernelFor(Method method, bool few_rows);
const ProductKernel& IntegerKernelFor(Method method, bool few_rows);

extern const Kernel<NarrowArgs> kNarrowRows;

}  // namespace lockstep::cuda
