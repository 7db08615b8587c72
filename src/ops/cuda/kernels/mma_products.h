#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/activation.h"
#include "ops/cuda/kernels/mma_weights.h"
#include "ops/cuda/kernels/products.h"

// The matrix products of the arithmetics `ampere` and `hopper`.
namespace lockstep::cuda {

struct MmaFactor {
  MmaWeightView weight;
  const float* bias = nullptr;  // Optional.
};

// Rows of the model's dtype, each of which starts at a multiple of 16 bytes.
struct OperandRows {
  const std::uint16_t* data = nullptr;
  std::ptrdiff_t stride = 0;  // In elements.
  int repeats = 1;            // So many rows of a product in turn read one of these.
};

struct MmaProduct {
  MmaFactor factor;
  const MmaFactor* by_expert = nullptr;  // For a mixture, it replaces `factor`.
  TypedView out;                         // Only a gated unit's may be an operand.
  bool accumulate = false;
  int first_block = 0;  // In y.
};

// A block takes a panel of rows and some outputs through all inputs. Blocks count the outputs of
// one product after another in y. They count panels in x and then in z, so that those which run
// together share both weights and rows in the L2 cache.
struct MmaArgs {
  static constexpr int kMaxProducts = 4;

  MmaProduct products[kMaxProducts];
  int count = 0;
  // If set, the two products are Gate and Up. A block takes half as many outputs, of both, and
  // writes their activation to the first one's `out`.
  bool gated = false;
  Activation activation;
  OperandRows x;
  int rows = 0;
  Visits visits;  // Optional.
};

// The kernels whose blocks have one shape. The choice among them changes no bit.
struct MmaKernels {
  int rows;
  int outputs;
  int threads;
  // With fewer blocks than this percentage of the multiprocessors, a smaller shape is faster.
  int least_fill;
  Kernel<MmaArgs> float16[kMmaMethods];
  Kernel<MmaArgs> bfloat16[kMmaMethods];
};

extern const MmaKernels kMmaForFewRows;
extern const MmaKernels kMmaForSomeRows;
extern const MmaKernels kMmaForManyRows;

// Rounds rows that are not yet OperandRows, and puts their inputs in a weight's order. Blocks are
// rows in x, and runs of kNarrowInputs in y.
struct OperandArgs {
  const std::int32_t* input_order = nullptr;  // Optional.
  // If set, with `experts` for each row, it replaces `input_order` and `inputs`.
  const MmaFactor* by_expert = nullptr;
  const int* experts = nullptr;
  TypedView x;
  int rows = 0;
  int inputs = 0;
  int repeats = 1;  // So many rows in turn come from one row of `x`.
  TypedView out;
};

extern const Kernel<OperandArgs> kMakeOperand;

}  // namespace lockstep::cuda
