#include "models/dense_model.h"
#include "models/families/families.h"

namespace lockstep {

Model LoadQwen3(const Config& config, WeightLoader& loader) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  return LoadDenseModel(
      config, {.qkv_bias = bias, .out_bias = bias, .qk_norm = true, .default_head_dim = 128},
      loader);
}

}  // namespace lockstep
