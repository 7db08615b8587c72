#pragma once

#include "ops/cpu/kernels/attention_kernels.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/kernels/recurrence_kernels.h"
#include "ops/cpu/kernels/row_kernels.h"
#include "ops/cpu/kernels/sampling_kernels.h"
#include "ops/cpu/kernels/staging_kernels.h"

namespace lockstep::cpu {

// Every recipe, compiled for `Unit`.
template <typename Unit>
consteval VectorKernels CompileRecipes() {
  using Rows = RowRecipes<Unit>;
  using Attention = AttentionRecipes<Unit>;
  using Recurrence = RecurrenceRecipes<Unit>;
  using Sampling = SamplingRecipes<Unit>;
  return {
      .rows = {.rms_norm = Rows::RmsNorm,
               .layer_norm = Rows::LayerNorm,
               .swiglu = Rows::SwiGlu,
               .geglu = Rows::GeGlu,
               .clamped_swiglu = Rows::ClampedSwiGlu,
               .squared_relu = Rows::SquaredRelu,
               .sigmoid_gate = Rows::SigmoidGate,
               .multiply = Rows::Multiply,
               .map = Rows::Map,
               .add_scaled = Rows::AddScaled,
               .rotate = Rows::Rotate,
               .dot = Rows::Dot},
      .attention = {.attend = Attention::Attend,
                    .merge = Attention::Merge,
                    .finish = Attention::Finish,
                    .stage = StagingRecipes<Unit>::Stage,
                    .score_index = Attention::ScoreIndex},
      .recurrence = {.convolve = Recurrence::Convolve,
                     .normalize = Recurrence::Normalize,
                     .advance = Recurrence::Advance,
                     .scan = Recurrence::Scan},
      .sampling = {.summarize = Sampling::Summarize,
                   .rescale = Sampling::Rescale,
                   .sum_exp = Sampling::SumExp,
                   .collect = Sampling::Collect,
                   .weigh = Sampling::Weigh,
                   .draw = Sampling::Draw},
  };
}

}  // namespace lockstep::cpu
