// Poolside's Laguna. Each layer has its own number of query heads, and each type of layer its own
// RoPE.

#include <optional>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

void RefuseLagunaVariants(const Config& config) {
  RequireFlag(config, "moe_apply_router_weight_on_input", false, "weighting the experts' inputs");
  if (config.FindNumber("moe_router_logit_softcapping", -1e30, 1e30).value_or(0) > 0) {
    RefuseFeature(config, "moe_router_logit_softcapping", "capping the router's logits");
  }
  // vLLM obeys this key and transformers does not.
  RequireFlag(config, "swa_attention_sink_enabled", false, "attention with sinks in this family");
}

AttentionGate ReadLagunaGate(const Config& config) {
  constexpr std::string_view kGating = "gating";
  const bool per_column = config.IsText(kGating, "per-element");
  if (!per_column && !config.IsText(kGating, "per-head")) {
    RequireFlag(config, kGating, true, "attention without a gate in this family");
  }
  return {.module = "g_proj", .function = Elementwise::Kind::kSoftplus, .per_head = !per_column};
}

// The first configs have one flat object, and another for the sliding layers, which vLLM reads.
// Returns the key of the one that applies, if any does.
std::string_view FindFlatRope(const Config& config, bool full) {
  if (!full && config.Has("swa_rope_parameters")) return "swa_rope_parameters";
  const std::optional<Config> all = config.FindSection("rope_parameters");
  return all && !all->Has("full_attention") && !all->Has(kSlidingAttention) ? "rope_parameters"
                                                                            : "";
}

// As in transformers, the default share of half a head holds only if no RoPE is stated at all.
RopeSpec ReadLagunaRope(const Config& config, int head_dim, bool full) {
  return ReadLayerRope(config, head_dim,
                       {.layer_type = full ? "full_attention" : kSlidingAttention,
                        .theta_key = "rope_theta",
                        .theta = full ? 5e5 : 1e4,
                        .share = full && !config.Has("rope_parameters") ? 0.5 : 1,
                        .object_key = FindFlatRope(config, full)});
}

// The list may be longer, so that overriding `num_hidden_layers` alone cuts a model short.
std::vector<int> ReadHeadsPerLayer(const Config& config, const AttentionShape& usual, int layers) {
  constexpr std::string_view kKey = "num_attention_heads_per_layer";
  if (!config.Has(kKey)) return std::vector(layers, usual.heads);
  std::vector<int> heads = config.FindInts(kKey, 1, kMaxWidth / usual.head_dim);
  if (Count(heads) < layers)
    config.Refuse(kKey, fmt::format("it must describe all {} layers", layers));
  for (const int count : heads) {
    if (count % usual.kv_heads == 0) continue;
    config.Refuse(kKey, fmt::format("each must be a multiple of the {} KV heads", usual.kv_heads));
  }
  return heads;
}

MoeOptions ReadLagunaExperts(const Config& config, int hidden) {
  MoeOptions moe = ReadSigmoidExperts(config, hidden,
                                      {.scale_key = "moe_routed_scaling_factor",
                                       .shared_count_key = "",
                                       .default_shared_count = 0,
                                       .normalize_key = "",
                                       .reads_groups = false,
                                       .epsilon = 0});
  const int shared = config.FindInt("shared_expert_intermediate_size", 0, kMaxWidth).value_or(512);
  if (shared > 0) moe.shared_width = shared;
  moe.names.shared = "shared_expert";
  moe.names.choice_bias = "experts.e_score_correction_bias";
  return moe;
}

}  // namespace

Blueprint DescribeLaguna(const Config& config) {
  RefuseLagunaVariants(config);
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .default_head_dim = 128,
                                             .rope_by_layer = true,
                                             .other_layer_type = kSlidingAttention});
  const int layers = Count(blueprint.layers);
  const AttentionShape shape = blueprint.layers.front().mixer.Get<AttentionOptions>().shape;
  const std::vector<int> heads = ReadHeadsPerLayer(config, shape, layers);
  const std::vector<bool> full = FindFullAttention(config, layers, 1);
  for (int i = 0; i < layers; ++i) {
    auto& attention = blueprint.layers[i].mixer.Get<AttentionOptions>();
    attention.shape.heads = heads[i];
    attention.gate = ReadLagunaGate(config);
    attention.rope = ReadLagunaRope(config, shape.head_dim, full[i]);
    if (!full[i])
      attention.window = config.FindInt("sliding_window", 1, kMaxPositions).value_or(512);
  }
  AddExpertsAfterDenseLayers(config, ReadLagunaExperts(config, blueprint.hidden()),
                             /*default_dense_layers=*/1, blueprint);
  return blueprint;
}

}  // namespace lockstep
