#include "models/families/sigmoid_experts.h"

#include <climits>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "models/unsupported.h"

namespace lockstep {
namespace {

void ReadExpertGroups(const Config& config, const SigmoidExpertTraits& traits, MoeOptions& moe) {
  const int experts = moe.experts.count;
  const int groups = config.FindInt("n_group", 1, experts).value_or(traits.default_groups);
  const int kept = config.FindInt("topk_group", 1, groups).value_or(traits.default_top_groups);
  if (kept >= groups) return;
  if (experts % groups != 0 || experts < 2 * groups) {
    config.Refuse("n_group",
                  fmt::format("it must divide the {} experts into groups of two or more", experts));
  }
  if (experts / groups * kept < moe.experts.active) {
    config.Refuse("topk_group", fmt::format("so many groups must hold the {} experts of a token",
                                            moe.experts.active));
  }
  moe.router.groups = groups;
  moe.router.top_groups = kept;
}

}  // namespace

MoeOptions ReadSigmoidExperts(const Config& config, int hidden, const SigmoidExpertTraits& traits) {
  MoeOptions moe{.experts = ReadExpertsSpec(config, hidden, traits.width_key),
                 .router = {.scoring = RouterSpec::Scoring::kSigmoid, .epsilon = traits.epsilon},
                 .float32_router = true,
                 .names = {.shared = "shared_experts",
                           .shared_gate = "",
                           .choice_bias = "gate.e_score_correction_bias"}};
  if (!traits.scale_key.empty()) {
    moe.router.scale = static_cast<float>(
        config.FindNumber(traits.scale_key, 0, 1e6).value_or(traits.default_scale));
  }
  if (!traits.normalize_key.empty()) {
    moe.router.normalize = config.FindFlag(traits.normalize_key).value_or(true);
  }
  if (traits.reads_groups) ReadExpertGroups(config, traits, moe);
  int shared = traits.default_shared_count;
  if (!traits.shared_count_key.empty()) {
    const int most = kMaxWidth / moe.experts.width;
    shared = config.FindInt(traits.shared_count_key, 0, most).value_or(shared);
  }
  if (shared > 0) moe.shared_width = shared * moe.experts.width;
  return moe;
}

void RequireSigmoidScores(const Config& config) {
  if (config.FindText("scoring_func").value_or("sigmoid") != "sigmoid") {
    RefuseFeature(config, "scoring_func", "scoring this family's experts without a sigmoid");
  }
}

void AddExpertsAfterDenseLayers(const Config& config, const MoeOptions& moe,
                                int default_dense_layers, Blueprint& blueprint) {
  constexpr std::string_view kTypes = "mlp_layer_types";
  const int layers = Count(blueprint.layers);
  // The list may be longer, so that overriding `num_hidden_layers` alone cuts a model short.
  std::vector<std::string> types = config.FindTexts(kTypes);
  if (!config.Has(kTypes)) {
    const int dense =
        config.FindInt("first_k_dense_replace", 0, INT_MAX).value_or(default_dense_layers);
    for (int i = 0; i < layers; ++i) types.emplace_back(i < dense ? "dense" : "sparse");
  }
  if (Count(types) < layers) {
    config.Refuse(kTypes, fmt::format("it must describe all {} layers", layers));
  }
  for (int i = 0; i < layers; ++i) {
    if (types[i] == "sparse") {
      blueprint.layers[i].feed_forward = moe;
    } else if (types[i] == "dense") {
      blueprint.layers[i].feed_forward = ReadMlpOptions(config, moe.dense_bias);
    } else {
      config.Refuse(kTypes, "each layer must be dense or sparse");
    }
  }
}

void AddMtpAsNextLayer(const Config& config, const MoeOptions& moe, int default_heads,
                       Blueprint& blueprint) {
  const std::string_view key = config.Spelling({"num_nextn_predict_layers", "num_mtp_layers"});
  const int heads = config.FindInt(key, 0, kMaxMtpHeads).value_or(default_heads);
  if (heads == 0) return;
  const std::string& prefix = blueprint.prefixes.front();
  SkipNextLayers(prefix, heads, blueprint);
  LayerOptions layer = blueprint.layers.back();
  layer.module = fmt::format("{}layers.{}", prefix, blueprint.layers.size());
  layer.feed_forward = moe;
  blueprint.mtp = {.prefix = layer.module + ".",
                   .names = {.skipped = {"embed_tokens.", "shared_head.head."}},
                   .layers = {layer}};
}

void SkipNextLayers(std::string_view prefix, int count, Blueprint& blueprint) {
  for (int i = 0; i < count; ++i) {
    blueprint.skipped.push_back(fmt::format("{}layers.{}.", prefix, Count(blueprint.layers) + i));
  }
}

}  // namespace lockstep
