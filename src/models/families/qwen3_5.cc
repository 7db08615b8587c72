// Qwen3.5 and Qwen3.6. Their RoPE has three axes for images, on which text has equal positions, so
// it is the ordinary one here.

#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

Blueprint ReadLanguageModel(const Config& config) {
  Blueprint blueprint = ReadQwenHybrid(config, DeltaNetLayout::kSeparate);
  AllowForTowers(config, blueprint);
  return blueprint;
}

}  // namespace

Blueprint DescribeQwen35(const Config& config) {
  Blueprint blueprint = ReadLanguageModel(config);
  const MlpOptions mlp = ReadMlpOptions(config, false);
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = mlp;
  AddQwenMtp(blueprint);
  return blueprint;
}

Blueprint DescribeQwen35Moe(const Config& config) {
  Blueprint blueprint = ReadLanguageModel(config);
  // vLLM obeys this key and transformers does not, so false has no one meaning.
  RequireFlag(config, "norm_topk_prob", true, "routing without renormalisation");
  AddQwenExperts(config, {.shared_expert = true, .allows_dense_layers = false}, blueprint);
  AddQwenMtp(blueprint);
  return blueprint;
}

}  // namespace lockstep
