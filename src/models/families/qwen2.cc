#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {

// Qwen2 and Qwen2.5. No key of the config mentions the biases.
Blueprint DescribeQwen2(const Config& config) {
  RefuseLogitTransforms(config);
  return ReadDenseQwen(config, {.qkv_bias = true});
}

}  // namespace lockstep
