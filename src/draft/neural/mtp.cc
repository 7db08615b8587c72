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

struct MtpEntrance : ChainEntrance {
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

// Qwen4's features are its residual streams before they are mixed, and `fc` takes each by itself:
//
//   x[s] = fc Norm(f[s]) + embedding_fc Norm(Embed(token))
struct StreamsEntrance final : MtpEntrance {
  std::optional<Matrix> Enter(Ops& ops, Matrix joined, Matrix x) const override {
    const int hidden = fc.outputs();
    const Matrix left = joined.Cols(0, hidden);
    const Matrix right = joined.Cols(hidden, x.cols);
    Normalize(ops, embedding_norm, left, left);
    ops.GroupRmsNorm(right, hidden, feature_norm.gain, feature_norm.epsilon, right);
    Project(ops, embedding_fc, left, x.Cols(0, hidden));
    for (int at = hidden; at < x.cols; at += hidden)
      ops.Copy(x.Cols(0, hidden), x.Cols(at, hidden));
    for (int at = 0; at < x.cols; at += hidden) {
      AddProjection(ops, fc, right.Cols(at, hidden), x.Cols(at, hidden));
    }
    return std::nullopt;
  }

  SplitLinear embedding_fc;
};

std::unique_ptr<MtpEntrance> LoadMtpEntrance(WeightLoader& loader, const MtpOptions& mtp,
                                             int streams) {
  const LayerOptions& layer = mtp.layers.front();
  const int hidden = layer.hidden;
  const auto load_projection = [&](const std::string& name, int inputs) {
    return LoadSplitLinear(loader, mtp.prefix + name, hidden, inputs, false);
  };
  std::unique_ptr<MtpEntrance> entrance;
  if (streams == 1) {
    entrance = std::make_unique<MtpEntrance>();
  } else {
    auto of_streams = std::make_unique<StreamsEntrance>();
    of_streams->embedding_fc = load_projection(mtp.names.embedding_projection, hidden);
    entrance = std::move(of_streams);
  }
  entrance->embedding_norm =
      LoadNorm(loader, mtp.prefix + mtp.names.embedding_norm, hidden, layer.norm);
  entrance->feature_norm =
      LoadNorm(loader, mtp.prefix + mtp.names.feature_norm, streams * hidden, layer.norm);
  entrance->fc = load_projection(mtp.names.projection, streams == 1 ? 2 * hidden : hidden);
  return entrance;
}

}  // namespace

NeuralDrafter LoadMtp(const DrafterSource& source) {
  const Blueprint& blueprint = source.checkpoint.architecture.blueprint;
  const MtpOptions& mtp = blueprint.mtp.value();
  const int hidden = blueprint.hidden();
  WeightLoader& loader = LayerLoader(source);
  SkipAllButMtp(blueprint, loader);
  const int streams = source.target.streams();
  ChainWeights weights{.embedding = source.target.embedding,
                       .entrance = LoadMtpEntrance(loader, mtp, streams),
                       .streams = streams};
  for (const LayerOptions& layer : mtp.layers) {
    weights.layers.push_back(LoadLayer(loader, "", layer));
  }

  // Several streams are read and fed back before they are mixed, and one after its norm.
  const std::string last = mtp.prefix + mtp.names.final_norm;
  DraftHead head{.mixture = blueprint.final_residual.LoadPartIfAny(loader, last, hidden),
                 .weight = BorrowHead(source)};
  if (!head.mixture) weights.final_norm = LoadNorm(loader, last, hidden, mtp.layers.front().norm);
  const int boundary = source.final_boundary() - (head.mixture ? 1 : 0);
  return MakeChainDrafter(std::move(weights), {.boundaries = {boundary}}, std::move(head));
}

}  // namespace lockstep
