#include "models/families/families.h"

namespace lockstep {

// Qwen2 and Qwen2.5. No key of the config mentions the biases.
Blueprint DescribeQwen2(const Config& config) {
  return ReadDenseDecoder(config, {.qkv_bias = true});
}

}  // namespace lockstep
