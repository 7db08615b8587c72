// Mistral's dense models: Llama's layers with a sliding window in some or all, and since Ministral
// 3 with queries that grow with their position.

#include <climits>
#include <optional>

#include "models/families/families.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

constexpr const char* kGrowthPeriod = "original_max_position_embeddings";

RopeGrowth ReadQueryGrowth(const Config& settings, std::string_view rate_key, int period) {
  return {static_cast<float>(settings.Number(rate_key, 0, 1e3)), period};
}

Blueprint ReadMistral(const Config& config, DecoderTraits traits, std::optional<int> default_window,
                      std::optional<RopeGrowth> growth) {
  RefuseLogitTransforms(config);
  traits.other_layer_type = kSlidingAttention;
  Blueprint blueprint = ReadDenseDecoder(config, traits);
  AddWindows(config, ReadWindow(config, default_window, blueprint.positions), blueprint);
  // This is how params.json says it, and vLLM reads it from any config.
  if (const std::optional<Config> scaling = config.FindSection("llama_4_scaling")) {
    growth = ReadQueryGrowth(*scaling, "beta", scaling->Int(kGrowthPeriod, 1, INT_MAX));
  }
  for (LayerOptions& layer : blueprint.layers) {
    layer.mixer.Get<AttentionOptions>().query_growth = growth;
  }
  return blueprint;
}

}  // namespace

Blueprint DescribeMistral(const Config& config) {
  return ReadMistral(config, {}, /*default_window=*/4096, /*growth=*/std::nullopt);
}

Blueprint DescribeMinistral3(const Config& config) {
  const RopeDefaults rope{.parameters = R"({"rope_type": "yarn", "rope_theta": 1e6, "factor": 16,
      "original_max_position_embeddings": 16384, "mscale": 1, "mscale_all_dim": 1,
      "llama_4_scaling_beta": 0.1})"};
  const Config settings = RopeParameters(config, rope);
  const int period = (config.Has(kGrowthPeriod) ? config : settings).Int(kGrowthPeriod, 1, INT_MAX);
  return ReadMistral(config, {.default_epsilon = 1e-5, .default_head_dim = 128, .rope = rope},
                     /*default_window=*/std::nullopt,
                     ReadQueryGrowth(settings, "llama_4_scaling_beta", period));
}

}  // namespace lockstep
