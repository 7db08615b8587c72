// DFlash (arXiv 2602.06036). Every layer takes its keys and values of the context straight from
// Norm(fc(taps)). A block of the last token and k masks goes through the layers once, and attends
// to those and to itself. Each mask yields the token at its own position.

#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "draft/neural/parts.h"

namespace lockstep {
namespace {

class DflashNetwork final : public DraftNetwork {
 public:
  DflashNetwork(TokenMatrix embedding, std::vector<Layer> layers)
      : embedding_(std::move(embedding)), layers_(std::move(layers)), ropes_(layers_) {}

  std::int64_t ScratchWidth() const override {
    const int width = embedding_->inputs();
    return ropes_.ScratchWidth() + Scratch::Width(width) + lockstep::ScratchWidth(layers_, width);
  }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
           Scratch scratch, Matrix out) const override {
    const ForwardContext context{ops, input, memory, ropes_.Angles(ops, input.positions, scratch)};
    if (input.wanted.empty()) {
      for (const Layer& layer : layers_)
        StoreKeysAndValues(context, *layer.mixer.part, features, scratch);
      return;
    }
    const Matrix x = scratch.Take(Count(input.tokens), out.cols);
    Embed(ops, *embedding_, input.tokens, scratch, x);
    for (int i = 0; i + 1 < Count(layers_); ++i) RunLayer(context, layers_[i], scratch, x);
    RunLayer(context, layers_.back(), scratch, x, {.wanted = out});
  }

 private:
  TokenMatrix embedding_;
  std::vector<Layer> layers_;
  RopeTable ropes_;
};

std::vector<int> DFlashBoundaries(const DrafterSource& source, const Config& settings,
                                  int drafter_layers) {
  std::vector<int> boundaries = ReadBoundaries(source, settings, "aux_hidden_state_layer_ids", 0);
  if (boundaries.empty()) boundaries = ReadBoundaries(source, settings, "target_layer_ids", 1);
  if (!boundaries.empty()) return boundaries;

  // For each of its layers, the output of one of the target's, evenly from 1 to the third last.
  const int layers = Count(source.target.layers);
  if (drafter_layers == 1) return {layers / 2 + 1};
  if (layers < 4 || drafter_layers > kMaxTaps) {
    settings.Refuse(
        "num_hidden_layers",
        fmt::format("without \"target_layer_ids\" that does not fit the target's {}. Use "
                    "a drafter that was trained for this model",
                    layers));
  }
  for (int i = 0; i < drafter_layers; ++i) {
    const double id = 1 + static_cast<double>(i * (layers - 4)) / (drafter_layers - 1);
    boundaries.push_back(static_cast<int>(std::nearbyint(id)) + 1);
  }
  return boundaries;
}

// Within the block, full layers see both ways and sliding ones backwards, unless the config
// differs.
std::vector<Layer> LoadLayers(WeightLoader& loader, const Config& settings, Blueprint blueprint) {
  const auto flag = [&](const char* key) { return settings.FindFlag(key).value_or(false); };
  const std::optional<bool> causal =
      settings.FindFlag(settings.Has("is_causal") ? "is_causal" : "causal");
  std::vector<Layer> layers;
  for (LayerOptions& options : blueprint.layers) {
    auto& attention = options.mixer.Get<AttentionOptions>();
    if (flag("use_swa")) {
      attention.window =
          settings.Int(settings.Spelling({"swa_window_size", "sliding_window"}), 1, kMaxPositions);
    }
    attention.causal = causal.value_or(attention.window && !flag("sliding_window_non_causal"));
    layers.push_back(LoadLayer(loader, "", options));
  }
  return layers;
}

}  // namespace

NeuralDrafter LoadDflash(const DrafterSource& source) {
  const Config settings = source.config.Within("dflash_config");
  CheckTargetWidth(source,
                   settings.Has("target_hidden_size") ? "target_hidden_size" : "hidden_size");
  const Blueprint blueprint = ReadHeadLayers(source, "layers.0.self_attn", /*qk_norm=*/true);
  const int width = blueprint.hidden();
  const NormOptions& norm = blueprint.layers.front().norm;
  WeightLoader& loader = LayerLoader(source);

  FeatureWeights features{.boundaries =
                              DFlashBoundaries(source, settings, Count(blueprint.layers))};
  features.fc = LoadSplitLinear(loader, "fc", width,
                                Count(features.boundaries) * source.target.hidden(), false);
  features.output_norm = LoadNorm(loader, "hidden_norm", width, norm);
  loader.SkipPrefix("mask_embedding");  // As in vLLM, masks get the row of their token.
  TokenMatrix embedding = LoadOrBorrowEmbedding(source, blueprint);
  const DraftBlock block{
      .size = settings.Int("block_size", 2, kMaxPositions),
      .mask = TokenId{settings.Int("mask_token_id", 0, embedding->outputs() - 1)},
      .first_draft = settings.FindFlag("sample_from_anchor").value_or(false) ? 0 : 1};
  std::vector<Layer> layers = LoadLayers(loader, settings, blueprint);

  NeuralDrafter drafter{.head = LoadOrBorrowHead(source, blueprint),
                        .width = width,
                        .known_tokens = embedding->outputs(),
                        .kv = AssignDrafterGroups(layers, 0),
                        .features = std::move(features),
                        .block = block};
  drafter.head.norm = LoadNorm(loader, "norm", width, norm);
  drafter.network = std::make_unique<DflashNetwork>(std::move(embedding), std::move(layers));
  return drafter;
}

}  // namespace lockstep
