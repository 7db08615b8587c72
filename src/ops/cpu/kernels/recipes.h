#pragma once

#include "ops/cpu/kernels/attention_kernels.h"
#include "ops/cpu/kernels/delta_kernels.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/kernels/row_kernels.h"
#include "ops/cpu/kernels/sampling_kernels.h"

namespace lockstep::cpu {

// Every recipe, compiled for `Unit`.
template <typename Unit>
consteval VectorKernels CompileRecipes() {
  using Rows = RowRecipes<Unit>;
  using Attention = AttentionRecipes<Unit>;
  using Delta = DeltaRecipes<Unit>;
  using Sampling = SamplingRecipes<Unit>;
  return {
      .rows = {.rms_norm = Rows::RmsNorm,
               .swiglu = Rows::SwiGlu,
               .geglu = Rows::GeGlu,
               .clamped_swiglu = Rows::ClampedSwiGlu,
               .sigmoid_gate = Rows::SigmoidGate,
               .multiply = Rows::Multiply,
               .map = Rows::Map,
               .add_scaled = Rows::AddScaled,
               .rotate = Rows::Rotate,
               .dot = Rows::Dot},
      .attention = {.attend = Attention::Attend,
                    .merge = Attention::Merge,
                    .finish = Attention::Finish},
      .delta = {.convolve = Delta::Convolve,
                .normalize = Delta::Normalize,
                .advance = Delta::Advance},
      .sampling = {.summarize = Sampling::Summarize,
                   .rescale = Sampling::Rescale,
                   .sum_exp = Sampling::SumExp,
                   .collect = Sampling::Collect,
                   .weigh = Sampling::Weigh,
                   .draw = Sampling::Draw},
  };
}

}  // namespace lockstep::cpu
