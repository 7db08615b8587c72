// JetBrains' Mellum 2: Qwen3's layers with experts, of which most see a short window and have a
// RoPE of their own.

#include <vector>

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {

Blueprint DescribeMellum(const Config& config) {
  RefuseLogitTransforms(config);
  if (!config.IsEmpty("rope_scaling")) {
    config.Refuse("rope_scaling", R"(this family has RoPE settings for each type of layer. Put )"
                                  R"(them in "rope_parameters")");
  }
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .default_head_dim = 128,
                                             .rope_by_layer = true,
                                             .other_layer_type = kSlidingAttention});
  AttentionOptions global = blueprint.layers.front().mixer.Get<AttentionOptions>();
  AttentionOptions local = global;
  const int head_dim = global.shape.head_dim;
  global.rope = ReadLayerRope(config, head_dim, {"full_attention", "rope_theta", 5e5});
  local.rope = ReadLayerRope(config, head_dim, {kSlidingAttention, "rope_local_base_freq", 1e4});
  local.window = ReadWindow(config, 1024, blueprint.positions);
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), 1);
  for (int i = 0; i < Count(full); ++i) blueprint.layers[i].mixer = full[i] ? global : local;

  const MoeOptions moe{
      .experts = ReadExpertsSpec(config, blueprint.hidden(), "moe_intermediate_size"),
      .router = {.normalize = config.FindFlag("norm_topk_prob").value_or(true)}};
  AddExpertsAfterDenseLayers(config, moe, /*default_dense_layers=*/0, blueprint);
  blueprint.skipped = {"mtp."};
  return blueprint;
}

}  // namespace lockstep
