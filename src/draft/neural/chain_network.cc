#include "draft/neural/chain_network.h"

#include <utility>

#include <fmt/core.h>

#include "draft/neural/parts.h"

namespace lockstep {
namespace {

class ChainNetwork final : public DraftNetwork {
 public:
  explicit ChainNetwork(ChainWeights weights) : w_(std::move(weights)) {}

  std::int64_t ScratchWidth() const override {
    return Scratch::Width(w_.rope.angles()) + 3 * Scratch::Width(w_.embedding->inputs()) +
           lockstep::ScratchWidth(w_.layers);
  }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
           Scratch scratch, Matrix out) const override {
    const int rows = features.rows;
    const int width = features.cols;
    const Pass pass{ops, input, memory, scratch.Take(rows, w_.rope.angles())};
    ops.RopeAngles(w_.rope.spec, input.positions, pass.angles);

    const Matrix joined = scratch.Take(rows, 2 * width);
    Embed(ops, *w_.embedding, input.tokens, scratch, joined.Cols(0, width));
    ops.Copy(features, joined.Cols(width, width));
    const Matrix x = scratch.Take(rows, width);
    Matrix h = w_.entrance->Enter(ops, w_.layers.front(), joined, x);

    const Matrix mixed = scratch.Take(rows, w_.layers.front().mixer_out.inputs());
    const int last = Count(w_.layers) - 1;
    for (int i = 0; i < last; ++i) {
      StartLayer(pass, w_.layers[i], h, scratch, mixed);
      FinishLayer(ops, w_.layers[i], mixed, scratch, x);
      h = joined.Cols(0, width);
      Normalize(ops, w_.layers[i + 1].mixer_norm, x, h);
    }
    if (input.wanted.empty()) {
      return StoreKeysAndValues(pass, std::get<AttentionWeights>(w_.layers[last].mixer), h,
                                scratch);
    }
    StartLayer(pass, w_.layers[last], h, scratch, mixed);
    FinishLastLayer(pass, w_.layers[last], mixed, x, scratch, out);
    if (w_.final_norm) Normalize(ops, *w_.final_norm, out, out);
  }

 private:
  ChainWeights w_;
};

Layer LoadFirstLayer(WeightLoader& loader, const std::string& module, const LayerOptions& options,
                     int inputs) {
  const auto& attention = std::get<AttentionOptions>(options.mixer);
  const int mixed = attention.shape.heads * attention.shape.head_dim;
  const int width = options.hidden;
  Layer layer;
  layer.mixer = LoadAttention(loader, module + ".self_attn", inputs, attention);
  layer.mixer_out =
      LoadSplitLinear(loader, module + ".self_attn.o_proj", width, mixed, attention.out_bias);
  layer.feed_forward_norm =
      LoadNorm(loader, module + ".post_attention_layernorm", width, options.norm);
  layer.feed_forward =
      LoadMlp(loader, module + ".mlp", width, std::get<MlpOptions>(options.feed_forward));
  return layer;
}

}  // namespace

// The row of token p and features p - 1 is kept at position p, one later than where it was trained.
// RoPE sees only distances, and the row then depends on no token after p, so its block can be
// shared wherever the target's is.
NeuralDrafter MakeChainDrafter(ChainWeights weights, FeatureWeights features, DraftHead head) {
  NeuralDrafter drafter{.head = std::move(head),
                        .width = weights.embedding->inputs(),
                        .known_tokens = weights.embedding->outputs(),
                        .features = std::move(features),
                        .shift = 1};
  drafter.kv = PlaceInOneGroup(weights.layers, drafter.shift);
  drafter.network = std::make_unique<ChainNetwork>(std::move(weights));
  return drafter;
}

std::vector<Layer> LoadChainLayers(WeightLoader& loader, const Blueprint& blueprint,
                                   const std::string& first_module, int inputs) {
  std::vector<Layer> layers;
  layers.push_back(LoadFirstLayer(loader, first_module, blueprint.layers.front(), inputs));
  for (int i = 1; i < Count(blueprint.layers); ++i) {
    layers.push_back(LoadLayer(loader, fmt::format("layers.{}", i), blueprint.layers[i]));
  }
  return layers;
}

}  // namespace lockstep
