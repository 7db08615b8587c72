#include <string_view>

#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeQwen3Moe(const Config& config) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias, .out_bias = bias, .qk_norm = true});
  RefuseWindow(config, blueprint, FindQwenWindow(config));
  constexpr std::string_view kSharedWidth = "shared_expert_intermediate_size";
  if (config.FindInt(kSharedWidth, 0, kMaxWidth).value_or(0) > 0) {
    RefuseFeature(config, kSharedWidth, "Qwen3 with a shared expert");
  }
  const bool normalize = config.FindFlag("norm_topk_prob").value_or(false);
  AddQwenExperts(config, {.normalize = normalize}, blueprint);
  return blueprint;
}

}  // namespace lockstep
