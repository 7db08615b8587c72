// EAGLE-3 (Li, Wei, Zhang and Zhang, arXiv 2503.01840). g is fc of the target's taps, or the last
// r:
//
//   u = g + Attention([Norm(Embed(token)); Norm(g)])     r = u + MLP(Norm(u))
//   logits = Head(Norm(r))

#include <algorithm>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "base/error.h"
#include "draft/neural/chain_network.h"
#include "draft/neural/parts.h"

namespace lockstep {
namespace {

struct Eagle3Entrance final : ChainEntrance {
  std::optional<Matrix> Enter(Ops& ops, Matrix joined, Matrix x) const override {
    const Matrix embedded = joined.Cols(0, x.cols);
    const Matrix g = joined.Cols(x.cols, x.cols);
    Normalize(ops, embedding_norm, embedded, embedded);
    if (!norm_before_residual) ops.Copy(g, x);
    Normalize(ops, feature_norm, g, g);
    if (norm_before_residual) ops.Copy(g, x);
    return joined;
  }

  NormWeights embedding_norm;
  NormWeights feature_norm;
  bool norm_before_residual = false;
};

// SpecForge and ModelOpt keep their switches in a section.
bool IsSet(const DrafterSource& source, const char* key, bool fallback = false) {
  return source.config.Within("eagle_config").FindFlag(key).value_or(fallback);
}

std::vector<int> Eagle3Boundaries(const DrafterSource& source) {
  constexpr const char* kKey = "eagle_aux_hidden_state_layer_ids";
  const int layers = Count(source.target.layers);
  if (auto stated = ReadStatedBoundaries(source); !stated.empty()) return stated;

  // In the section, ids name the layers whose output is read. Some published files have boundaries
  // there instead, which shows in a list that starts as the default does or ends past the last
  // layer.
  const Config section = source.config.Within("eagle_config");
  if (const std::vector<int> ids = section.FindInts(kKey, 0, kMaxWidth); !ids.empty()) {
    const bool boundaries = ids.front() == 2 || std::ranges::count(ids, layers) > 0;
    return ReadBoundaries(source, section, kKey, boundaries ? 0 : 1);
  }
  if (layers < 3) {
    throw ConfigError(
        "The drafter in {} names no \"{}\", and the target's {} layers are too few for the "
        "default. "
        "Use a drafter that was trained for this model.",
        source.stored.path().string(), kKey, layers);
  }
  return {2, layers / 2, layers - 3};
}

FeatureWeights LoadFeatures(const DrafterSource& source, const LayerOptions& layer) {
  // Trainers save these whether or not the config uses them. The last is for parallel drafting.
  for (const char* idle : {"fc.", "input_norm.", "mask_hidden"}) source.tensors.Skip(idle);
  if (!IsSet(source, "use_aux_hidden_state", true)) {
    CheckTargetWidth(source, "hidden_size");
    return {.boundaries = {source.final_boundary()}};
  }
  WeightLoader& loader = LayerLoader(source);
  FeatureWeights w{.boundaries = Eagle3Boundaries(source)};
  const int hidden = source.target.hidden();
  const int taps = Count(w.boundaries);
  if (IsSet(source, "norm_before_fc")) {
    w.joint_norm = LoadNorm(loader, "input_norm", taps * hidden, layer.norm);
  }
  if (IsSet(source, "fc_norm")) {
    for (int i = 0; i < taps; ++i) {
      w.tap_norms.push_back(LoadNorm(loader, fmt::format("fc_norm.{}", i), hidden, layer.norm));
    }
  }
  w.fc = LoadSplitLinear(loader, "fc", layer.hidden, taps * hidden, loader.Has("fc.bias"));
  return w;
}

}  // namespace

NeuralDrafter LoadEagle3(const DrafterSource& source) {
  const Config& config = source.config;
  CheckTargetWidth(source, config.Has("target_hidden_size") ? "target_hidden_size" : "hidden_size");
  WeightLoader& loader = LayerLoader(source);
  const std::string first = loader.Has("midlayer.") ? "midlayer" : "layers.0";
  const bool qwen3 = config.Has("speculators_model_type") && config.IsText("model_type", "qwen3");
  const Blueprint blueprint = ReadHeadLayers(source, first + ".self_attn", qwen3);
  const LayerOptions& layer = blueprint.layers.front();
  const auto load_norm = [&](const std::string& module) {
    return LoadNorm(loader, module, layer.hidden, layer.norm);
  };

  auto entrance = std::make_unique<Eagle3Entrance>();
  entrance->embedding_norm = load_norm(first + ".input_layernorm");
  entrance->feature_norm = load_norm(first + ".hidden_norm");
  entrance->norm_before_residual = IsSet(source, "norm_before_residual");
  ChainWeights weights{.embedding = LoadOrBorrowEmbedding(source, blueprint),
                       .entrance = std::move(entrance),
                       .layers = LoadChainLayers(loader, blueprint, first, 2 * layer.hidden)};
  DraftHead head = LoadOrBorrowHead(source, blueprint);
  (IsSet(source, "norm_output") ? weights.final_norm : head.norm) = load_norm("norm");
  return MakeChainDrafter(std::move(weights), LoadFeatures(source, layer), std::move(head));
}

}  // namespace lockstep
