// The multi-token prediction head of Qwen3-Next, Qwen3.5 and Qwen3.6. f is the target's final
// state, or the last y:
//
//   y = Norm(Layer(fc [Norm(Embed(token)); Norm(f)]))     logits = Head(y)

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "draft/neural/chain_network.h"
#include "draft/neural/parts.h"

namespace lockstep {
namespace {

struct MtpEntrance final : ChainEntrance {
  std::optional<Matrix> Enter(Ops& ops, Matrix joined, Matrix x) const override {
    const Matrix left = joined.Cols(0, x.cols);
    const Matrix right = joined.Cols(x.cols, x.cols);
    Normalize(ops, embedding_norm, left, left);
    Normalize(ops, feature_norm, right, right);
    Project(ops, fc, joined, x);
    return std::nullopt;
  }

  NormWeights embedding_norm;
  NormWeights feature_norm;
  SplitLinear fc;
};

}  // namespace

NeuralDrafter LoadMtp(const DrafterSource& source) {
  const Blueprint& blueprint = source.checkpoint.architecture.blueprint;
  LayerOptions layer = *std::find_if(
      blueprint.layers.rbegin(), blueprint.layers.rend(),
      [](const LayerOptions& each) { return each.mixer.Find<AttentionOptions>() != nullptr; });
  layer.module = "layers.0";
  WeightLoader& loader = LayerLoader(source);
  for (const char* target : {"model.", "language_model.", "visual.", "lm_head."}) {
    loader.SkipPrefix(target);
  }
  const auto load_norm = [&](const char* module) {
    return LoadNorm(loader, module, layer.hidden, layer.norm);
  };

  auto entrance = std::make_unique<MtpEntrance>();
  entrance->embedding_norm = load_norm("mtp.pre_fc_norm_embedding");
  entrance->feature_norm = load_norm("mtp.pre_fc_norm_hidden");
  entrance->fc = LoadSplitLinear(loader, "mtp.fc", layer.hidden, 2 * layer.hidden, false);
  ChainWeights weights{.embedding = source.target.embedding,
                       .entrance = std::move(entrance),
                       .final_norm = load_norm("mtp.norm")};
  weights.layers.push_back(LoadLayer(loader, "mtp.", layer));
  return MakeChainDrafter(std::move(weights), {.boundaries = {source.final_boundary()}},
                          {.weight = BorrowHead(source)});
}

}  // namespace lockstep
