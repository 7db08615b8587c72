#include "checkpoint/mistral/params.h"

#include <array>
#include <climits>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/json.h"

namespace lockstep {
namespace {

void RefuseOtherNetworks(const Config& params) {
  constexpr auto kFeatures = std::to_array<std::pair<const char*, const char*>>({
      {"moe", "experts are"},
      {"qk_nope_head_dim", "latent attention is"},
      {"dsa", "an indexer is"},
  });
  for (const auto& [key, feature] : kFeatures) {
    if (params.IsEmpty(key)) continue;
    params.Refuse(key,
                  fmt::format("{} not supported in Mistral's layout. If the model has a "
                              "config.json, serve that with --config-format hf --load-format hf",
                              feature));
  }
  if (params.FindText("model_type").value_or("transformer") != "transformer") {
    params.Refuse("model_type", "only transformer is supported in Mistral's layout");
  }
  if (!params.FindFlag("causal").value_or(true)) {
    params.Refuse("causal", "attention to later tokens is not supported");
  }
}

void TranslateShape(const Config& params, Json& config) {
  constexpr auto kSizes = std::to_array<std::pair<const char*, const char*>>({
      {"dim", "hidden_size"},
      {"hidden_dim", "intermediate_size"},
      {"n_layers", "num_hidden_layers"},
      {"n_heads", "num_attention_heads"},
      {"n_kv_heads", "num_key_value_heads"},
  });
  for (const auto& [own, usual] : kSizes) config[usual] = params.Int(own, 1, INT_MAX);
  config["head_dim"] =
      params.FindInt("head_dim", 1, INT_MAX)
          .value_or(params.Int("dim", 1, INT_MAX) / params.Int("n_heads", 1, INT_MAX));
  config["rms_norm_eps"] = params.Number("norm_eps", 0, 1);
  config["hidden_act"] = params.FindText("activation").value_or("silu");
  config["tie_word_embeddings"] = params.FindFlag("tied_embeddings").value_or(false);
  config["max_position_embeddings"] =
      params.FindInt("max_position_embeddings", 1, INT_MAX).value_or(128'000);
}

// A list is a pattern that repeats over the layers, with null for full attention.
void TranslateWindows(const Config& params, Json& config) {
  const Json pattern = config["sliding_window"];
  if (!pattern.is_array()) return;
  std::set<Json> windows(pattern.begin(), pattern.end());
  windows.erase(nullptr);
  if (pattern.empty() || windows.size() > 1) {
    params.Refuse("sliding_window", "the layers that have a window must have the same one");
  }
  config["sliding_window"] = windows.empty() ? Json() : *windows.begin();
  constexpr int kMaxLayers = 1024;
  Json types = Json::array();
  for (int i = 0; i < params.Int("n_layers", 1, kMaxLayers); ++i) {
    types.push_back(pattern[i % pattern.size()].is_null() ? "full_attention" : "sliding_attention");
  }
  config["layer_types"] = std::move(types);
}

void TranslateYarn(const Config& yarn, Json& config) {
  constexpr double kLimit = 1e6;
  constexpr const char* kTrained = "original_max_position_embeddings";
  for (const auto& [key, value] : config["yarn"].items()) {
    if (key != "factor" && key != kTrained && key != "alpha" && key != "beta" &&
        key != "apply_scale") {
      yarn.Refuse(key, "that setting of YaRN is not known");
    }
  }
  Json scaling = {{"rope_type", "yarn"},
                  {"factor", yarn.Number("factor", 1, kLimit)},
                  {kTrained, yarn.Int(kTrained, 1, INT_MAX)},
                  {"beta_fast", yarn.FindNumber("beta", 0, kLimit).value_or(32)},
                  {"beta_slow", yarn.FindNumber("alpha", 0, kLimit).value_or(1)}};
  if (!yarn.FindFlag("apply_scale").value_or(true)) scaling["attention_factor"] = 1;
  config["rope_scaling"] = std::move(scaling);
}

void TranslateQuantization(const Config& quantization, Json& config) {
  if (quantization.Has("quant_method")) {
    Json stated = config["quantization"];
    if (stated["quant_method"] == "compressed_tensors")
      stated["quant_method"] = "compressed-tensors";
    config["quantization_config"] = std::move(stated);
    return;
  }
  if (!quantization.IsText("qformat_weight", "fp8_e4m3")) {
    quantization.Refuse("qformat_weight", "only fp8_e4m3 is supported");
  }
  Json fp8 = {{"quant_method", "fp8"}};
  if (quantization.IsText("qscheme_weight", "BLOCK")) {
    fp8["weight_block_size"] = {quantization.Int("block_size_out", 1, INT_MAX),
                                quantization.Int("block_size_in", 1, INT_MAX)};
  }
  config["quantization_config"] = std::move(fp8);
}

}  // namespace

Config TranslateParams(const Json& params, const std::string& origin) {
  const Config stated(params, origin);
  RefuseOtherNetworks(stated);
  Json config = params;
  config["model_type"] = "mistral";
  TranslateShape(stated, config);
  TranslateWindows(stated, config);
  if (!stated.IsEmpty("yarn")) TranslateYarn(stated.FindSection("yarn").value(), config);
  if (!stated.IsEmpty("quantization")) {
    TranslateQuantization(stated.FindSection("quantization").value(), config);
  }
  return {config, origin};
}

}  // namespace lockstep
