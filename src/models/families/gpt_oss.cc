#include <vector>

#include "models/families/families.h"
#include "models/moe.h"

namespace lockstep {
namespace {

constexpr RopeDefaults kGptOssRope{
    .theta = 150000, .parameters = R"({"rope_type": "yarn", "factor": 32, "truncate": false,
                      "original_max_position_embeddings": 4096})"};

MoeOptions ReadExperts(const Config& config, int hidden) {
  const auto number = [&](const char* key, double fallback) {
    return static_cast<float>(config.FindNumber(key, 0, 1e6).value_or(fallback));
  };
  // The config's "hidden_act" says silu, which is not what the model was trained with.
  MoeOptions moe{
      .experts = ReadExpertsSpec(config, hidden, "intermediate_size"),
      .activation = ClampedSwiGlu(number("swiglu_alpha", 1.702), number("swiglu_limit", 7))};
  moe.names.router = "router";
  moe.experts.fusion = ExpertFusion::kInterleaved;
  moe.experts.has_bias = true;
  return moe;
}

}  // namespace

Blueprint DescribeGptOss(const Config& config) {
  const bool bias = config.FindFlag("attention_bias").value_or(true);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .default_epsilon = 1e-5,
                                             .default_head_dim = 64,
                                             .rope = kGptOssRope,
                                             .other_layer_type = kSlidingAttention,
                                             .reads_activation = false});
  const MoeOptions moe = ReadExperts(config, blueprint.hidden());
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), 2);
  for (int i = 0; i < Count(full); ++i) {
    auto& attention = blueprint.layers[i].mixer.Get<AttentionOptions>();
    attention.sinks = true;
    if (!full[i]) attention.window = config.Int("sliding_window", 1, kMaxPositions);
    blueprint.layers[i].feed_forward = moe;
  }
  return blueprint;
}

}  // namespace lockstep
