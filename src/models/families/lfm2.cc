// LFM2 and LFM2.5, with and without experts. Most layers mix rows with a gated short convolution.

#include <algorithm>
#include <climits>
#include <vector>

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/short_conv.h"

namespace lockstep {
namespace {

std::vector<bool> FindLfm2Attention(const Config& config, int layers) {
  const std::string_view key = config.Spelling({"layer_types", "full_attn_idxs"});
  std::vector<bool> full = FindFullAttention(config, layers, 1);
  if (key == "full_attn_idxs") {
    const std::vector<int> listed = config.FindInts(key, 0, INT_MAX);
    for (int i = 0; i < layers; ++i) full[i] = std::ranges::count(listed, i) > 0;
  }
  if (std::count(full.begin(), full.end(), true) == 0)
    config.Refuse(key, "at least one layer must have attention");
  return full;
}

// Reads all but the feed-forward networks.
Blueprint ReadLfm2(const Config& config) {
  Blueprint blueprint =
      ReadDecoder(config, {.qk_norm = true,
                           .tied_by_default = config.FindFlag("tie_embedding").value_or(true),
                           .default_epsilon = 1e-5,
                           .rope = {.theta = 1e6},
                           .other_layer_type = "conv",
                           .reads_activation = false,
                           .epsilon_key = "norm_eps"});
  blueprint.names.final_norm = "embedding_norm";
  const ShortConvOptions conv{
      .width = config.FindInt("conv_L_cache", 2, CausalConvShape::kMaxWidth).value_or(3),
      .has_bias = config.FindFlag("conv_bias").value_or(false)};
  const std::vector<bool> full = FindLfm2Attention(config, Count(blueprint.layers));
  for (int i = 0; i < Count(full); ++i) {
    LayerOptions& layer = blueprint.layers[i];
    layer.norm_names = {.before_mixer = "operator_norm", .before_feed_forward = "ffn_norm"};
    AttentionNames& names = layer.mixer.Get<AttentionOptions>().names;
    names.output = "out_proj";
    names.query_norm = "q_layernorm";
    names.key_norm = "k_layernorm";
    if (!full[i]) layer.mixer = conv;
  }
  return blueprint;
}

MlpOptions Lfm2Mlp(int width) {
  return {.width = width,
          .names = {.module = "feed_forward", .gate = "w1", .up = "w3", .down = "w2"}};
}

// The config has a nominal width, from which the true one follows as in the first Llama.
int ReadLfm2Width(const Config& config) {
  const std::string_view key = config.Spelling({"block_ff_dim", "intermediate_size"});
  const int nominal = config.Int(key, 2, kMaxWidth);
  if (!config.FindFlag("block_auto_adjust_ff_dim").value_or(true)) return nominal;
  const int gated = 2 * nominal / 3;
  if (config.IsNull("block_ffn_dim_multiplier")) return gated;
  const double multiplier = config.FindNumber("block_ffn_dim_multiplier", 0, 64).value_or(1);
  const int multiple = config.FindInt("block_multiple_of", 1, kMaxWidth).value_or(256);
  const int width = RoundUp(static_cast<int>(multiplier * gated), multiple);
  if (width < 1 || width > kMaxWidth)
    config.Refuse(key, "the width that follows from it is out of range");
  return width;
}

}  // namespace

Blueprint DescribeLfm2(const Config& config) {
  Blueprint blueprint = ReadLfm2(config);
  const MlpOptions mlp = Lfm2Mlp(ReadLfm2Width(config));
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = mlp;
  return blueprint;
}

Blueprint DescribeLfm2Moe(const Config& config) {
  Blueprint blueprint = ReadLfm2(config);
  MoeOptions moe = ReadSigmoidExperts(
      config, blueprint.hidden(),
      {.shared_count_key = "", .default_shared_count = 0, .reads_groups = false, .epsilon = 1e-6F});
  moe.float32_router = false;
  moe.names.module = "feed_forward";
  moe.names.choice_bias = config.FindFlag("use_expert_bias").value_or(true) ? "expert_bias" : "";
  const int dense = config.FindInt("num_dense_layers", 0, INT_MAX).value_or(2);
  for (int i = 0; i < Count(blueprint.layers); ++i) {
    if (i < dense) {
      blueprint.layers[i].feed_forward = Lfm2Mlp(config.Int("intermediate_size", 1, kMaxWidth));
    } else {
      blueprint.layers[i].feed_forward = moe;
    }
  }
  return blueprint;
}

}  // namespace lockstep
