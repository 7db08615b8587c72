// A head for multi-token prediction (DeepSeek V3, arXiv 2412.19437), as its family describes it. f
// is the target's final state, or the last y:
//
//   y = Norm(Layers(fc [Norm(Embed(token)); Norm(f)]))     logits = Head(y)

#include <memory>
#include <optional>
#include <string>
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
  const MtpOptions& mtp = blueprint.mtp.value();
  const int hidden = blueprint.hidden();
  WeightLoader& loader = LayerLoader(source);
  SkipAllButMtp(blueprint, loader);
  const auto load_norm = [&](const std::string& name) {
    return LoadNorm(loader, mtp.prefix + name, hidden, mtp.layers.front().norm);
  };

  auto entrance = std::make_unique<MtpEntrance>();
  entrance->embedding_norm = load_norm(mtp.names.embedding_norm);
  entrance->feature_norm = load_norm(mtp.names.feature_norm);
  entrance->fc =
      LoadSplitLinear(loader, mtp.prefix + mtp.names.projection, hidden, 2 * hidden, false);
  ChainWeights weights{.embedding = source.target.embedding,
                       .entrance = std::move(entrance),
                       .final_norm = load_norm(mtp.names.final_norm)};
  for (const LayerOptions& layer : mtp.layers) {
    weights.layers.push_back(LoadLayer(loader, "", layer));
  }
  return MakeChainDrafter(std::move(weights), {.boundaries = {source.final_boundary()}},
                          {.weight = BorrowHead(source)});
}

}  // namespace lockstep
