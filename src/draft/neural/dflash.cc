// DFlash (arXiv 2602.06036). Every layer takes its keys and values of the context straight from
// Norm(fc(taps)). A block of the last token and k masks goes through the layers once, and attends
// to those and to itself. Each mask yields the token at its own position.
//
// DFlash 2 and DSpark are this network with the additions of dflash2.h and dspark.h.

#include <algorithm>
#include <cmath>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "checkpoint/mask_embedding.h"
#include "draft/neural/dflash2.h"
#include "draft/neural/dspark.h"
#include "draft/neural/parts.h"

namespace lockstep {
namespace {

// The size that DFlash was published with.
constexpr int kDefaultBlockRows = 16;

struct DflashWeights {
  TokenMatrix embedding;
  std::optional<Vector> mask_embedding;   // If set, masks do not get the row of their token.
  std::optional<Vector> embedding_scale;  // A factor for each column.
  std::vector<Layer> layers;
  std::vector<LayerConvolutions> convolutions;  // For each layer, or none.
};

// Returns each row's index within its block.
std::vector<int> BlockOffsets(const ModelInput& input) {
  std::vector<int> offsets;
  for (const SequenceSpan& block : input.sequences.front()) {
    for (int offset = 0; offset < block.rows; ++offset) offsets.push_back(offset);
  }
  return offsets;
}

class DflashNetwork final : public DraftNetwork {
 public:
  explicit DflashNetwork(DflashWeights weights) : w_(std::move(weights)), ropes_(w_.layers) {}

  std::int64_t ScratchWidth() const override {
    const int width = w_.embedding->inputs();
    return ropes_.ScratchWidth() + Scratch::Width(width) +
           lockstep::ScratchWidth(w_.layers, width) +
           (w_.convolutions.empty() ? 0 : w_.convolutions.front().ScratchWidth());
  }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
           Scratch scratch, Matrix out) const override {
    const ForwardContext context{ops, input, memory, ropes_.Angles(ops, input.positions, scratch)};
    if (input.wanted.empty()) {
      for (const Layer& layer : w_.layers) layer.mixer.part->Store(context, features, scratch);
      return;
    }
    const std::vector<int> offsets = BlockOffsets(input);
    const Matrix x = scratch.Take(Count(input.tokens), out.cols);
    EmbedBlocks(ops, input.tokens, offsets, scratch, x);
    for (int i = 0; i < Count(w_.layers); ++i) {
      if (w_.convolutions.empty()) {
        RunLayer(context, w_.layers[i], scratch, x);
      } else {
        RunConvolvedLayer(context, w_.layers[i], w_.convolutions[i], offsets, scratch, x);
      }
    }
    ops.GatherRows(x, input.wanted, out);
  }

 private:
  void EmbedBlocks(Ops& ops, std::span<const TokenId> tokens, std::span<const int> offsets,
                   Scratch scratch, Matrix x) const {
    Embed(ops, *w_.embedding, tokens, scratch, x);
    if (w_.mask_embedding) {
      std::vector<int> masks;
      for (int row = 0; row < x.rows; ++row) {
        if (offsets[row] > 0) masks.push_back(row);
      }
      ops.ScatterRows({.data = w_.mask_embedding->data.get(), .rows = Count(masks), .cols = x.cols},
                      masks, x);
    }
    if (w_.embedding_scale) ops.Scale(*w_.embedding_scale, x);
  }

  DflashWeights w_;
  RopeTable ropes_;
};

std::vector<int> DFlashBoundaries(const DrafterSource& source, const Config& settings,
                                  int drafter_layers) {
  std::vector<int> boundaries = ReadStatedBoundaries(source);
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

// These change what vLLM computes, and only heads for families that are not supported have them.
void RefuseOtherSettings(const Config& settings) {
  const auto require = [&](const char* key, bool usual) {
    if (!usual) settings.Refuse(key, "that is not supported in a DFlash head. Use another head");
  };
  const std::string attention = settings.FindText("attention_mode").value_or("gqa");
  require("attention_mode", attention == "gqa" || attention == "mha");
  require("logit_scale", ReadFactor(settings, "logit_scale").value_or(1) == 1);
  require("no_rope_layers", settings.IsEmpty("no_rope_layers"));
  require("use_aux_hidden_state", settings.FindFlag("use_aux_hidden_state").value_or(true));
}

// Within the block, the layers that `layer_types` calls sliding see only backwards, and all others
// both ways, unless the config differs. `use_swa` matters only if none is called so.
void ReadBlockAttention(const Config& settings, Blueprint& blueprint) {
  const auto flag = [&](std::string_view key) { return settings.FindFlag(key).value_or(false); };
  const std::optional<bool> causal =
      settings.FindFlag(settings.Has("is_causal") ? "is_causal" : "causal");
  const bool all_slide = flag("use_swa") && std::ranges::count(settings.FindTexts("layer_types"),
                                                               kSlidingAttention) == 0;
  for (LayerOptions& layer : blueprint.layers) {
    auto& attention = layer.mixer.Get<AttentionOptions>();
    attention.causal = causal.value_or(attention.window && !flag("sliding_window_non_causal"));
    if (all_slide) attention.window = ReadHeadWindow(settings);
    attention.interleaved_rope = !settings.FindFlag("is_neox_style").value_or(true);
    attention.value_scale = ReadFactor(settings, "attention_value_scale");
    attention.sinks =
        flag(settings.Spelling({"attention_sink_bias", "add_swa_attention_sink_bias"}));
    attention.names.sinks = "attention_sink_bias";
  }
}

// As in vLLM, DSpark drafts from the anchor by default, except in the layout of speculators.
DraftBlock ReadDraftBlock(const Config& settings, int known_tokens) {
  const bool from_anchor =
      settings.FindFlag("sample_from_anchor")
          .value_or(IsDspark(settings) && !settings.Has("speculators_model_type"));
  return {.size = settings
                      .FindInt(settings.Spelling({"block_size", "dspark_block_size"}),
                               from_anchor ? 1 : 2, kMaxPositions)
                      .value_or(kDefaultBlockRows),
          .mask = TokenId{settings.Int("mask_token_id", 0, known_tokens - 1)},
          .first_draft = from_anchor ? 0 : 1};
}

FeatureWeights LoadContextProjection(const DrafterSource& source, const Config& settings,
                                     const Blueprint& blueprint) {
  WeightLoader& loader = LayerLoader(source);
  const int width = blueprint.hidden();
  FeatureWeights w{.boundaries = DFlashBoundaries(source, settings, Count(blueprint.layers))};
  const bool has_encoder = loader.Has("encoder.fc.");  // As Muse Glimmer's head names these two.
  w.fc = LoadSplitLinear(loader, has_encoder ? "encoder.fc" : "fc", width,
                         Count(w.boundaries) * source.target.hidden(), false);
  w.output_norm = LoadNorm(loader, has_encoder ? "encoder.output_norm_enc" : "hidden_norm", width,
                           blueprint.layers.front().norm);
  return w;
}

DflashWeights LoadDflashWeights(const DrafterSource& source, const Config& settings,
                                const Blueprint& blueprint) {
  WeightLoader& loader = LayerLoader(source);
  DflashWeights w{.embedding = LoadOrBorrowEmbedding(source, blueprint)};
  for (const LayerOptions& layer : blueprint.layers)
    w.layers.push_back(LoadLayer(loader, "", layer));
  if (!IsDflash2(settings)) return w;

  for (const LayerOptions& layer : blueprint.layers) {
    w.convolutions.push_back(LoadLayerConvolutions(loader, settings, layer));
  }
  if (const std::optional<float> scale = ReadFactor(settings, "input_embedding_scale")) {
    w.embedding_scale = loader.MakeVector(std::vector(blueprint.hidden(), *scale));
  }
  return w;
}

// vLLM reads the file for DFlash alone, and never a tensor of that name among the weights.
std::optional<Vector> LoadMaskEmbedding(const DrafterSource& source, const Config& settings,
                                        TokenId mask, int width) {
  source.tensors.Skip("mask_embedding");
  if (source.checkpoint.dummy_weights || IsDspark(settings)) return std::nullopt;
  const auto values = ReadMaskEmbedding(source.stored.path(), mask, width);
  if (!values) return std::nullopt;
  return LayerLoader(source).MakeVector(*values);
}

DraftHead LoadBlockHead(const DrafterSource& source, const Config& settings,
                        const Blueprint& blueprint) {
  DraftHead head = LoadOrBorrowHead(source, blueprint);
  head.norm =
      LoadNorm(LayerLoader(source), "norm", blueprint.hidden(), blueprint.layers.front().norm);
  if (IsDspark(settings)) {
    head.transitions = LoadMarkovHead(source, settings, blueprint, head);
  } else if (IsDflash2(settings)) {
    head.transitions = LoadCandidateSelector(source, settings, blueprint, head);
  }
  return head;
}

}  // namespace

NeuralDrafter LoadDflash(const DrafterSource& source) {
  const Config settings = source.config.Within("dflash_config");
  RefuseOtherSettings(settings);
  CheckTargetWidth(source,
                   source.config.Has("target_hidden_size") ? "target_hidden_size" : "hidden_size");
  Blueprint blueprint = ReadHeadLayers(source, "layers.0.self_attn", /*qk_norm=*/true);
  ReadBlockAttention(settings, blueprint);

  FeatureWeights features = LoadContextProjection(source, settings, blueprint);
  DflashWeights weights = LoadDflashWeights(source, settings, blueprint);
  const DraftBlock block = ReadDraftBlock(settings, weights.embedding->outputs());
  weights.mask_embedding = LoadMaskEmbedding(source, settings, block.mask, blueprint.hidden());

  NeuralDrafter drafter{.head = LoadBlockHead(source, settings, blueprint),
                        .width = blueprint.hidden(),
                        .known_tokens = weights.embedding->outputs(),
                        .kv = AssignDrafterGroups(weights.layers, 0),
                        .features = std::move(features),
                        .block = block};
  drafter.network = std::make_unique<DflashNetwork>(std::move(weights));
  return drafter;
}

}  // namespace lockstep
