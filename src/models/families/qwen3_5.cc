// Qwen3.5 and Qwen3.6. Their RoPE has three axes for images, on which text has equal positions, so
// it is the ordinary one here.

#include <algorithm>

#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

Blueprint ReadLanguageModel(const Config& config) {
  Blueprint blueprint = ReadQwenHybrid(config, DeltaNetLayout::kSeparate);
  // Tools that strip the vision tower do not all rename what remains.
  blueprint.prefixes = {"model.", "model.language_model."};
  if (config.Has("text_config")) std::ranges::reverse(blueprint.prefixes);
  // vLLM also reads the names of its own modules. transformers 5.5 saved the tower within the rest.
  blueprint.prefixes.emplace_back("language_model.model.");
  for (const char* tower : {"model.visual.", "model.language_model.visual.", "visual."}) {
    blueprint.skipped.emplace_back(tower);
  }
  return blueprint;
}

}  // namespace

Blueprint DescribeQwen35(const Config& config) {
  Blueprint blueprint = ReadLanguageModel(config);
  const MlpOptions mlp = ReadMlpOptions(config, false);
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = mlp;
  return blueprint;
}

Blueprint DescribeQwen35Moe(const Config& config) {
  Blueprint blueprint = ReadLanguageModel(config);
  // vLLM obeys this key and transformers does not, so false has no one meaning.
  RequireFlag(config, "norm_topk_prob", true, "routing without renormalisation");
  AddQwenExperts(config, {.shared_expert = true, .allows_dense_layers = false}, blueprint);
  return blueprint;
}

}  // namespace lockstep
