#include "models/families/families.h"

namespace lockstep {

Blueprint DescribeQwen3(const Config& config) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  return ReadDenseDecoder(
      config, {.qkv_bias = bias, .out_bias = bias, .qk_norm = true, .default_head_dim = 128});
}

}  // namespace lockstep
