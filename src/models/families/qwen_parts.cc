#include "models/families/qwen_parts.h"

#include <algorithm>
#include <climits>
#include <vector>

#include "models/moe.h"
#include "models/unsupported.h"

namespace lockstep {

std::optional<int> FindQwenWindow(const Config& config) {
  if (!config.FindFlag("use_sliding_window").value_or(false) || config.IsNull("sliding_window")) {
    return std::nullopt;
  }
  return config.FindInt("sliding_window", 1, INT_MAX).value_or(4096);
}

Blueprint ReadDenseQwen(const Config& config, DecoderTraits traits) {
  traits.other_layer_type = kSlidingAttention;
  Blueprint blueprint = ReadDenseDecoder(config, traits);
  RefuseWindowInLayers(config, blueprint, FindQwenWindow(config),
                       config.FindInt("max_window_layers", INT_MIN, INT_MAX).value_or(28));
  return blueprint;
}

Blueprint ReadQwenHybrid(const Config& config, DeltaNetLayout layout, QwenHybrid generation) {
  const bool qwen4 = generation == QwenHybrid::kQwen4;
  const bool sigmoid_gate = qwen4 && config.IsText("output_gate_type", "sigmoid");
  if (!sigmoid_gate) RequireSilu(config, "output_gate_type");
  RequireFlag(config, "linear_allow_neg_eigval", false, "DeltaNet with negative eigenvalues");
  RequireFlag(config, "layer_scale", false, "scaling each layer's output");
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .zero_centred_norms = true,
                                             .default_head_dim = 256,
                                             .rope = {.share = qwen4 ? 1 : 0.25},
                                             .other_layer_type = "linear_attention",
                                             .indexed_attention = qwen4});
  const int interval = config.FindInt("full_attention_interval", 1, INT_MAX).value_or(4);
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), interval);
  if (std::count(full.begin(), full.end(), true) == 0) {
    config.Refuse("num_hidden_layers", "at least one of those layers must have full attention");
  }
  DeltaNetOptions delta_net =
      ReadDeltaNetOptions(config, layout, blueprint.layers.front().norm.epsilon);
  delta_net.sigmoid_gate = sigmoid_gate;
  const bool gated = qwen4 || config.FindFlag("attn_output_gate").value_or(true);
  for (int i = 0; i < Count(full); ++i) {
    auto& mixer = blueprint.layers[i].mixer;
    if (gated) mixer.Get<AttentionOptions>().gate = AttentionGate{};
    if (!full[i]) mixer = delta_net;
  }
  return blueprint;
}

void AddQwenMtp(Blueprint& blueprint) {
  LayerOptions layer = *std::find_if(
      blueprint.layers.rbegin(), blueprint.layers.rend(),
      [](const LayerOptions& each) { return each.mixer.Find<DeltaNetOptions>() == nullptr; });
  layer.module = "mtp.layers.0";
  blueprint.mtp = {.prefix = "mtp.",
                   .names = {.embedding_norm = "pre_fc_norm_embedding",
                             .feature_norm = "pre_fc_norm_hidden",
                             .projection = "fc",
                             .final_norm = "norm"},
                   .layers = {layer}};
}

void AddQwenExperts(const Config& config, const QwenExpertTraits& traits, Blueprint& blueprint) {
  MoeOptions moe{.experts = ReadExpertsSpec(config, blueprint.hidden(), "moe_intermediate_size"),
                 .router = {.normalize = traits.normalize}};
  if (traits.shared_expert) {
    moe.shared_width = config.Int("shared_expert_intermediate_size", 1, kMaxWidth);
  }
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = moe;
  if (!traits.allows_dense_layers) return;
  const int step = config.FindInt("decoder_sparse_step", 1, INT_MAX).value_or(1);
  const std::vector<int> dense = config.FindInts("mlp_only_layers", 0, INT_MAX);
  for (int i = 0; i < Count(blueprint.layers); ++i) {
    if ((i + 1) % step != 0 || std::ranges::count(dense, i) > 0) {
      blueprint.layers[i].feed_forward = ReadMlpOptions(config, false);
    }
  }
}

}  // namespace lockstep
