#include "models/families/families.h"
#include "models/families/qwen_parts.h"

namespace lockstep {

Blueprint DescribeQwen3Moe(const Config& config) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias, .out_bias = bias, .qk_norm = true});
  const bool normalize = config.FindFlag("norm_topk_prob").value_or(false);
  AddQwenExperts(config, {.normalize = normalize}, blueprint);
  return blueprint;
}

}  // namespace lockstep
