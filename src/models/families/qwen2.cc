#include "models/dense_model.h"
#include "models/families/families.h"

namespace lockstep {

// Qwen2 and Qwen2.5. No key of the config mentions the biases.
Model LoadQwen2(const Config& config, WeightLoader& loader) {
  return LoadDenseModel(config, {.qkv_bias = true}, loader);
}

}  // namespace lockstep
