// IBM's Granite: Llama's layers, with constant multipliers for the embeddings, the scores, each
// part's result and the logits.

#include <climits>
#include <string_view>

#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

Blueprint ReadGranite(const Config& config, const MlpOptions& mlp,
                      std::string_view other_layer_type) {
  const auto multiplier = [&](std::string_view key) {
    return config.FindNumber(key, 1e-6, 1e6).value_or(1);
  };
  RefuseLogitTransforms(config);
  // vLLM obeys this key, and transformers does not.
  if (config.Has("layer_rope_theta")) {
    RefuseFeature(config, "layer_rope_theta", "a RoPE base for each layer in this family");
  }
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(
      config, {.qkv_bias = bias, .out_bias = bias, .other_layer_type = other_layer_type});
  blueprint.embedding_scale = static_cast<float>(multiplier("embedding_multiplier"));
  blueprint.logits.scale = static_cast<float>(1 / multiplier("logits_scaling"));
  for (LayerOptions& layer : blueprint.layers) {
    layer.mixer.Get<AttentionOptions>().scale = multiplier("attention_multiplier");
    layer.residual_scale = static_cast<float>(multiplier("residual_multiplier"));
    layer.feed_forward = mlp;
  }
  return blueprint;
}

}  // namespace

Blueprint DescribeGranite(const Config& config) {
  const bool mlp_bias = config.FindFlag("mlp_bias").value_or(false);
  return ReadGranite(config, ReadMlpOptions(config, mlp_bias), /*other_layer_type=*/{});
}

// Granite 4's dense models have the type of its hybrids, with attention in every layer.
Blueprint DescribeGranite4(const Config& config) {
  if (config.FindInt("num_local_experts", 0, INT_MAX) != 0) {
    config.Refuse("num_local_experts", "only Granite's models without experts are supported");
  }
  if (config.IsEmpty("layer_types")) {
    config.Refuse("layer_types", "only Granite's models without Mamba layers are supported");
  }
  const MlpOptions mlp{
      .width = config.Int("shared_intermediate_size", 1, kMaxWidth),
      .names = {.module = "shared_mlp", .down = "output_linear", .fused = "input_linear"}};
  Blueprint blueprint = ReadGranite(config, mlp, /*other_layer_type=*/"attention");
  if (!config.IsText("position_embedding_type", "rope")) {
    for (LayerOptions& layer : blueprint.layers) layer.mixer.Get<AttentionOptions>().rope.reset();
  }
  return blueprint;
}

}  // namespace lockstep
