#include "models/families/qwen_parts.h"

#include <algorithm>
#include <climits>
#include <vector>

namespace lockstep {

Blueprint ReadQwenHybrid(const Config& config, DeltaNetLayout layout) {
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .zero_centred_norms = true,
                                             .default_head_dim = 256,
                                             .default_rotary_share = 0.25,
                                             .other_layer_type = "linear_attention"});
  const int interval = config.FindInt("full_attention_interval", 1, INT_MAX).value_or(4);
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), interval);
  if (std::count(full.begin(), full.end(), true) == 0) {
    config.Refuse("num_hidden_layers", "at least one of those layers must have full attention");
  }
  const DeltaNetOptions delta_net = ReadDeltaNetOptions(config, layout);
  const bool gated = config.FindFlag("attn_output_gate").value_or(true);
  for (int i = 0; i < Count(full); ++i) {
    auto& mixer = blueprint.layers[i].mixer;
    std::get<AttentionOptions>(mixer).gated = gated;
    if (!full[i]) mixer = delta_net;
  }
  blueprint.skipped = {"mtp."};  // A drafter may still claim these.
  return blueprint;
}

void AddQwenExperts(const Config& config, const QwenExpertTraits& traits, Blueprint& blueprint) {
  MoeOptions moe{.experts = ReadExpertsSpec(config, blueprint.hidden(), "moe_intermediate_size"),
                 .normalize = traits.normalize};
  if (traits.shared_expert) {
    moe.shared_width = config.Int("shared_expert_intermediate_size", 1, kMaxWidth);
  }
  const int step = config.FindInt("decoder_sparse_step", 1, INT_MAX).value_or(1);
  const std::vector<int> dense = config.FindInts("mlp_only_layers", 0, INT_MAX);
  for (int i = 0; i < Count(blueprint.layers); ++i) {
    if ((i + 1) % step == 0 && std::ranges::find(dense, i) == dense.end()) {
      blueprint.layers[i].feed_forward = moe;
    } else {
      blueprint.layers[i].feed_forward = ReadMlpOptions(config, false);
    }
  }
}

}  // namespace lockstep
