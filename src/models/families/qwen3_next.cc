#include "models/families/families.h"
#include "models/families/qwen_parts.h"

namespace lockstep {

Blueprint DescribeQwen3Next(const Config& config) {
  Blueprint blueprint = ReadQwenHybrid(config, DeltaNetLayout::kByKeyHead);
  const bool normalize = config.FindFlag("norm_topk_prob").value_or(true);
  AddQwenExperts(config, {.normalize = normalize, .shared_expert = true}, blueprint);
  AddQwenMtp(blueprint);
  return blueprint;
}

}  // namespace lockstep
