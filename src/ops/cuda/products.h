#pragma once

#include <span>

#include "ops/cuda/kernels/products.h"
#include "ops/cuda/launcher.h"
#include "ops/ops.h"

// The launches of matrix products in the portable arithmetic.
namespace lockstep::cuda {

// Beyond this many rows, launches cost nothing beside the arithmetic.
inline constexpr int kMostGraphRows = 512;

Factor FactorOf(const Weight& weight, const Vector* bias);

// Whether one narrowed copy of the activations serves both.
bool NarrowsAlike(const WeightView& a, const WeightView& b);

// Room for `rows` narrowed rows of at most `row_bytes`.
struct NarrowedRows {
  std::byte* data = nullptr;
  std::ptrdiff_t stride = 0;

  static NarrowedRows Take(Workspace& workspace, int rows, std::ptrdiff_t row_bytes) {
    return {workspace.Take<std::byte>(rows * row_bytes), row_bytes};
  }
};

// `inputs` is the most that a weight has.
void NarrowRows(Launcher& launcher, const NarrowArgs& args, int inputs);

// What one launch of products is to cover.
struct ProductShape {
  Method method;
  int products;
  int outputs;  // The most that a weight has, like the next.
  int spans;
  int panel_rows;  // kFewRows, or a multiple of what the kernel's warps take.
};

// `args.panels` may depend only on Padded counts.
void Multiply(Launcher& launcher, const ProductShape& shape, const ProductArgs& args);

// Ops::Linear, with room for `x` narrowed for any of the weights.
void Linear(Launcher& launcher, Matrix x, std::span<const Projection> projections,
            NarrowedRows room);
void Linear(const Context& context, Matrix x, std::span<const Projection> projections);

void Embed(Launcher& launcher, const Weight& table, std::span<const TokenId> tokens, Matrix out);

}  // namespace lockstep::cuda
