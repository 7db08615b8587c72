// Phi-3, Phi-3.5 and Phi-4: Llama's layers with fused matrices, and often with LongRoPE.

#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribePhi3(const Config& config) {
  RefuseLogitTransforms(config);
  Blueprint blueprint = ReadDecoder(
      config, {.default_epsilon = 1e-5, .rope = {.share = 1, .allows_long_rope = true}});
  const int longest = blueprint.long_rope ? blueprint.long_rope->positions : blueprint.positions;
  const std::optional<int> window = ReadWindow(config, std::nullopt, longest);
  MlpOptions mlp = ReadMlpOptions(config, false);
  mlp.names.fused = "gate_up_proj";
  for (LayerOptions& layer : blueprint.layers) {
    auto& attention = layer.mixer.Get<AttentionOptions>();
    attention.names.fused = "qkv_proj";
    attention.window = window;
    layer.feed_forward = mlp;
  }
  return blueprint;
}

}  // namespace lockstep
