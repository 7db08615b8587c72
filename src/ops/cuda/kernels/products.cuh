#pragma once

#include "ops/cuda/kernels/products.h"
#include "ops/cuda/kernels/weights.cuh"

// What all matrix products have in common. The unit of work is one span of a few tiles and rows,
// which one warp sums from zero. A `Recipe` does that, with
//
//   kMethod, kRows, kOutputs     its weights, and what a warp takes
//   kResidentBlocks              how many blocks a multiprocessor's registers should hold
//   Stage                        shared memory for one warp
//   SumSpan(work, stage)         leaves the sums in the Recipe
//   ForEachSum(body)             calls body(row, output, sum) for those of this lane
namespace lockstep::cuda {

inline constexpr int kProductThreads = ProductArgs::kMaxWarps * kWarp;

struct SpanWork {
  const WeightView& weight;
  int first_output;
  int span;
  int rows;  // Above zero.
  int first_place;
  const int* queue;  // The row at each position. If unset, they are the same.
  const std::byte* x;
  std::ptrdiff_t x_stride;

  // Null past the last row.
  __device__ const std::byte* Row(int row) const {
    if (row >= rows) return nullptr;
    return x + (queue != nullptr ? queue[first_place + row] : first_place + row) * x_stride;
  }
};

template <typename Recipe>
struct ProductShared {
  typename Recipe::Stage stages[ProductArgs::kMaxWarps];
  // The padding keeps the lanes of an `mma` on different banks.
  float totals[ProductArgs::kMaxRowWarps * Recipe::kRows][Recipe::kOutputs + 4];
};

// Unless it is told how many blocks a multiprocessor should hold, ptxas spills to make room for
// more.
template <typename Recipe>
__global__ void __launch_bounds__(kProductThreads, Recipe::kResidentBlocks)
    Multiply(const ProductArgs* args) {
  const Product& product = args->products[Block().y];
  const Visits visits = args->visits;
  const int index = Block().x % args->panels;
  const int first_output = Block().x / args->panels * Recipe::kOutputs;
  const int panel_rows = Threads().z * Recipe::kRows;

  Panel panel{0, index * panel_rows, min(panel_rows, args->rows - index * panel_rows)};
  const Factor* factor = &product.factor;
  if (visits.panels != nullptr) {
    if (index >= *visits.panel_count) return;
    panel = visits.panels[index];
    factor = product.by_expert + panel.expert;
  }
  const WeightView weight = factor->weight;
  if (panel.rows <= 0 || weight.method != Recipe::kMethod || first_output >= weight.outputs) return;

  auto& shared = Shared<ProductShared<Recipe>>();
  const int warp = Thread().z * Threads().y + Thread().y;
  const int first_row = Thread().z * Recipe::kRows;
  const int rows = min(panel.rows - first_row, +Recipe::kRows);
  const int spans = weight.spans();
  for (int first = 0; first < spans; first += Threads().y) {
    const int span = first + Thread().y;
    const bool active = span < spans && rows > 0;
    Recipe recipe;
    if (active) {
      recipe.SumSpan({weight, first_output, span, rows, panel.first + first_row, visits.queue,
                      product.x, product.x_stride},
                     shared.stages[warp]);
    }
    // The spans join the total in order, however many warps there are.
    for (int turn = first; turn < min(first + Threads().y, spans); ++turn) {
      if (active && turn == span) {
        recipe.ForEachSum([&](int row, int output, float sum) {
          float& total = shared.totals[first_row + row][output];
          total = (span == 0 ? 0 : total) + sum;
        });
      }
      __syncthreads();
    }
  }

  const float* const bias = factor->bias;
  const View out = product.out;
  const bool accumulate = product.accumulate;
  for (int i = warp * kWarp + Thread().x; i < panel.rows * Recipe::kOutputs;
       i += Threads().z * Threads().y * kWarp) {
    const int position = panel.first + i / Recipe::kOutputs;
    const int output = first_output + i % Recipe::kOutputs;
    if (output >= weight.outputs) continue;
    float result = shared.totals[i / Recipe::kOutputs][i % Recipe::kOutputs];
    if (bias != nullptr) result += bias[output];
    float& target = out.Row(visits.queue != nullptr ? visits.queue[position] : position)[output];
    target = accumulate ? target + result : result;
  }
}

template <typename Recipe>
ProductKernel ProductKernelOf(const char* name) {
  return {{name, Multiply<Recipe>, sizeof(ProductShared<Recipe>)}, Recipe::kRows, Recipe::kOutputs};
}

}  // namespace lockstep::cuda
