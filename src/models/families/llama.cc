#include <climits>
#include <optional>

#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

// Llama has no window, but Mistral checkpoints that were renamed to it keep theirs.
std::optional<int> FindLlamaWindow(const Config& config) {
  if (!config.FindFlag("use_sliding_window").value_or(true)) return std::nullopt;
  const std::optional<int> window = config.FindInt("sliding_window", 0, INT_MAX);
  return window == 0 ? std::nullopt : window;
}

}  // namespace

Blueprint DescribeLlama(const Config& config) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  const bool mlp_bias = config.FindFlag("mlp_bias").value_or(false);
  Blueprint blueprint = ReadDenseDecoder(
      config, {.qkv_bias = bias, .out_bias = bias, .other_layer_type = kSlidingAttention},
      mlp_bias);
  RefuseLogitTransforms(config);
  RefuseWindowInLayers(config, blueprint, FindLlamaWindow(config), 0);
  if (config.Has("attention_chunk_size")) {
    RefuseFeature(config, "attention_chunk_size", "chunked attention");
  }
  return blueprint;
}

}  // namespace lockstep
