// Muse Glimmer's language model. Most layers see a window and rotate, and the others see all and do
// not. Attention has an output gate, and each part of a layer has a norm on both sides.

#include <cmath>
#include <vector>

#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

// Without a list, every fourth layer from the last is global: it has full attention and no RoPE.
bool IsGlobalByDefault(int layer, int layers) { return (layers - 1 - layer) % 4 == 0; }

void PlaceWindowsAndRope(const Config& config, Blueprint& blueprint) {
  const int layers = Count(blueprint.layers);
  const std::optional<int> window = ReadWindow(config, 2048, blueprint.positions);
  const std::vector<bool> full = FindFullAttention(config, layers, 1);
  // transformers and vLLM only ask whether a layer's base is zero.
  const std::vector<double> bases = config.FindNumbers("layer_rope_theta", 0, 1e18);
  if (config.Has("layer_rope_theta") && Count(bases) < layers) {
    config.Refuse("layer_rope_theta", "it must describe every layer");
  }
  for (int i = 0; i < layers; ++i) {
    auto& attention = blueprint.layers[i].mixer.Get<AttentionOptions>();
    const bool global = IsGlobalByDefault(i, layers);
    if (!(config.Has("layer_types") ? full[i] : global)) attention.window = window;
    if (bases.empty() ? global : bases[i] == 0) attention.rope.reset();
  }
}

}  // namespace

Blueprint DescribeMuseGlimmer(const Config& config) {
  const auto number = [&](const char* key, double fallback) {
    return config.FindNumber(key, 1e-6, 1e6).value_or(fallback);
  };
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .zero_centred_norms = true,
                                             .default_epsilon = 1e-5,
                                             .default_head_dim = 128,
                                             .other_layer_type = kSlidingAttention,
                                             .reads_activation = false});
  const float epsilon = blueprint.layers.front().norm.epsilon;
  const NormOptions without_gains{.epsilon = epsilon, .weighted = false};
  blueprint.embedding_norm = without_gains;
  blueprint.final_norm = NormOptions{epsilon};
  blueprint.logits.scale = static_cast<float>(number("output_multiplier", 1 / std::sqrt(26.0)));
  if (!config.IsNull("final_logit_softcapping")) {
    blueprint.logits.cap = static_cast<float>(number("final_logit_softcapping", 20));
  }
  MlpOptions mlp = ReadMlpOptions(config, false);
  mlp.activation = ReadActivation(config, "hidden_activation", kSwiGlu);
  for (LayerOptions& layer : blueprint.layers) {
    auto& attention = layer.mixer.Get<AttentionOptions>();
    attention.qk_norm = without_gains;
    attention.scale = number("qk_scale_factor", 3.87) / std::sqrt(attention.shape.head_dim);
    attention.gate = AttentionGate{.module = "gate_proj"};
    layer.feed_forward = mlp;
    layer.norm_names = {"input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm",
                        "post_feedforward_layernorm"};
    layer.post_norm_epsilon =
        static_cast<float>(config.FindNumber("post_norm_eps", 0, 1).value_or(1e-8));
  }
  PlaceWindowsAndRope(config, blueprint);
  return blueprint;
}

}  // namespace lockstep
