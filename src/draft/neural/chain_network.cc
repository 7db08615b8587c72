#include "draft/neural/chain_network.h"

#include <utility>

#include "draft/neural/parts.h"

namespace lockstep {
namespace {

class ChainNetwork final : public DraftNetwork {
 public:
  explicit ChainNetwork(ChainWeights weights) : w_(std::move(weights)), ropes_(w_.layers) {}

  std::int64_t ScratchWidth() const override {
    const int hidden = w_.embedding->inputs();
    return ropes_.ScratchWidth() + (1 + 2 * w_.streams) * Scratch::Width(hidden) +
           lockstep::ScratchWidth(w_.layers, hidden);
  }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
           Scratch scratch, Matrix out) const override {
    const int rows = features.rows;
    const int hidden = w_.embedding->inputs();
    const int width = features.cols;
    const ForwardContext context{ops, input, memory, ropes_.Angles(ops, input.positions, scratch)};

    const Matrix joined = scratch.Take(rows, hidden + width);
    Embed(ops, *w_.embedding, input.tokens, scratch, joined.Cols(0, hidden));
    ops.Copy(features, joined.Cols(hidden, width));
    const Matrix x = scratch.Take(rows, width);
    std::optional<Matrix> h = w_.entrance->Enter(ops, joined, x);

    // Only the wanted rows go on after the last layer that mixes rows.
    int last_mixing = Count(w_.layers) - 1;
    while (!w_.layers[last_mixing].mixer.part) --last_mixing;
    for (int i = 0; i < last_mixing; ++i) {
      RunLayer(context, w_.layers[i], scratch, x, {.mixer_input = std::exchange(h, std::nullopt)});
    }
    const Layer& last = w_.layers[last_mixing];
    if (input.wanted.empty()) return StoreRows(context, last, scratch, x, h);
    RunLayer(context, last, scratch, x, {.mixer_input = h, .wanted = out});
    for (int i = last_mixing + 1; i < Count(w_.layers); ++i) {
      RunLayer(context, w_.layers[i], scratch, out);
    }
    if (w_.final_norm) Normalize(ops, *w_.final_norm, out, out);
  }

 private:
  ChainWeights w_;
  RopeTable ropes_;
};

}  // namespace

// The row of token p and features p - 1 is kept at position p, one later than where it was trained.
// RoPE sees only distances, and the row then depends on no token after p, so its block can be
// shared wherever the target's is.
NeuralDrafter MakeChainDrafter(ChainWeights weights, FeatureWeights features, DraftHead head) {
  NeuralDrafter drafter{.head = std::move(head),
                        .width = weights.streams * weights.embedding->inputs(),
                        .known_tokens = weights.embedding->outputs(),
                        .features = std::move(features),
                        .shift = 1};
  drafter.kv = AssignDrafterGroups(weights.layers, drafter.shift);
  drafter.network = std::make_unique<ChainNetwork>(std::move(weights));
  return drafter;
}

std::vector<Layer> LoadChainLayers(WeightLoader& loader, const Blueprint& blueprint,
                                   const std::string& first_module, int inputs) {
  LayerOptions first = blueprint.layers.front();
  first.module = first_module;
  first.norm_names.before_mixer.clear();
  first.mixer.Get<AttentionOptions>().inputs = inputs;
  std::vector<Layer> layers;
  layers.push_back(LoadLayer(loader, "", first));
  for (int i = 1; i < Count(blueprint.layers); ++i) {
    layers.push_back(LoadLayer(loader, "", blueprint.layers[i]));
  }
  return layers;
}

}  // namespace lockstep
