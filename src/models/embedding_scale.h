#pragma once

#include "models/blueprint.h"
#include "ops/dtype.h"

namespace lockstep {

// Rounds the blueprint's embedding scale to `dtype`, the type that the model runs in. transformers
// and vLLM hold the scale in that type, and Gemma was trained with it rounded: in bfloat16, the
// square root of 640 is 25.25 and not 25.298.
inline void RoundEmbeddingScale(DType dtype, Blueprint& blueprint) {
  float& scale = blueprint.embedding_scale;
  if (dtype == DType::kBFloat16) scale = BFloat16ToFloat(FloatToBFloat16(scale));
  if (dtype == DType::kFloat16) scale = Float16ToFloat(FloatToFloat16(scale));
}

}  // namespace lockstep
