#include "models/unsupported.h"

#include <algorithm>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "base/log.h"

namespace lockstep {
namespace {

// transformers chooses the code by `model_type`, and vLLM by this list.
void RequireArchitecture(const Config& config, std::string_view name) {
  const std::vector<std::string> listed = config.FindTexts("architectures");
  const std::string expected = fmt::format("{}ForCausalLM", name);
  const auto generates = [&](const std::string& architecture) {
    return architecture == expected ||
           architecture == fmt::format("{}ForConditionalGeneration", name) ||
           (name == "KimiK25" && architecture == "Kimi_K25ForConditionalGeneration") ||
           (name.starts_with("Ministral") && architecture == "MistralForCausalLM") ||
           (name == "NemotronH" && architecture.starts_with("NemotronH_")) ||
           (name == "Llama" && architecture == "LLaMAForCausalLM") ||
           (name == "MiniCPM5Moe" && architecture == "MiniCPM5MoEForCausalLM");
  };
  if (listed.empty() || std::ranges::any_of(listed, generates)) return;
  config.Refuse(
      "architectures",
      fmt::format(R"(this "model_type" runs only as {0}. If the weights are those of such )"
                  R"(a model, add --hf-overrides '{{"architectures": ["{0}"]}}')",
                  expected));
}

// vLLM runs its own code for an architecture that it knows, as transformers does unless it is told
// to trust the model's. An AutoModel generates nothing, so neither would ever load it here.
void WarnOfOwnCode(const Config& config, std::string_view name) {
  const std::optional<Config> classes = config.FindSection("auto_map");
  if (!classes) return;
  for (const char* key : {"AutoModelForCausalLM", "AutoModelForImageTextToText"}) {
    if (!classes->Has(key)) continue;
    LogWarning(
        R"(The model's own code, "auto_map.{}" in config.json, is not run. As in vLLM, the model )"
        "runs as a plain {}.",
        key, name);
  }
}

}  // namespace

void RefuseFeature(const Config& config, std::string_view key, std::string_view feature) {
  config.Refuse(key, fmt::format("{} is not supported. If the model was trained without that, "
                                 R"(add --hf-overrides '{{"{}": null}}')",
                                 feature, key));
}

void RequireFlag(const Config& config, std::string_view key, bool value, std::string_view feature) {
  if (config.FindFlag(key).value_or(value) != value) RefuseFeature(config, key, feature);
}

void RequireSilu(const Config& config, std::string_view key) {
  const std::string activation = config.FindText(key).value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.Refuse(key, "only silu is supported. Use another model");
  }
}

void RequireFamilyCode(const Config& config, std::string_view name) {
  RequireArchitecture(config, name);
  WarnOfOwnCode(config, name);
  if (!config.IsEmpty("configuration_files")) {
    config.Refuse("configuration_files",
                  "only config.json is read. Copy the one that applies over it");
  }
  constexpr std::string_view kWeights = "transformers_weights";
  if (config.Has(kWeights) && !config.IsText(kWeights, "model.safetensors") &&
      !config.IsText(kWeights, "model.safetensors.index.json")) {
    config.Refuse(kWeights,
                  "weights are found only by their usual names. Rename the file to "
                  "model.safetensors or model.safetensors.index.json, and remove the key");
  }
}

void RequirePlainDecoder(const Config& config) {
  RequireFlag(config, "is_causal", true, "attention to later tokens");
  if (config.Has("canvas_length")) RefuseFeature(config, "canvas_length", "diffusion");
}

void RefuseLayerConfigs(const Config& config) {
  if (!config.IsEmpty("per_layer_config")) {
    RefuseFeature(config, "per_layer_config", "a config for each layer");
  }
}

void RefuseLogitTransforms(const Config& config) {
  constexpr double kLimit = 1e30;
  if (config.FindNumber("logit_scale", -kLimit, kLimit).value_or(1) != 1) {
    RefuseFeature(config, "logit_scale", "scaling the logits");
  }
  for (const char* key : {"attn_logit_softcapping", "final_logit_softcapping"}) {
    if (config.FindNumber(key, -kLimit, kLimit).value_or(0) != 0) {
      RefuseFeature(config, key, "capping logits");
    }
  }
}

void RefuseWindow(const Config& config, const Blueprint& blueprint, std::optional<int> window) {
  if (!window || *window >= blueprint.positions) return;
  config.Refuse(config.Has("sliding_window") ? "sliding_window" : "use_sliding_window",
                fmt::format("sliding-window attention is not supported in this family. A context "
                            "that fits the window needs none: "
                            R"(add --hf-overrides '{{"max_position_embeddings": {}}}')",
                            *window));
}

void RefuseWindowInLayers(const Config& config, const Blueprint& blueprint,
                          std::optional<int> window, int first) {
  std::vector<std::string> types = config.FindTexts("layer_types");
  types.resize(std::min(types.size(), blueprint.layers.size()));
  const bool listed = std::ranges::count(types, kSlidingAttention) > 0;
  if (listed && !window) {
    config.Refuse("layer_types", "sliding_attention layers are not supported in this family");
  }
  if (types.empty() ? first < Count(blueprint.layers) : listed)
    RefuseWindow(config, blueprint, window);
}

}  // namespace lockstep
