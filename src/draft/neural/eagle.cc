// EAGLE (Li, Wei, Zhang and Zhang, arXiv 2401.15077). f is the target's final state, or the last r:
//
//   u = fc [Embed(token); f]     u += Attention(u)     r = u + MLP(Norm(u))     logits = Head(r)

#include <memory>
#include <optional>
#include <utility>

#include "draft/neural/chain_network.h"
#include "draft/neural/parts.h"

namespace lockstep {
namespace {

struct EagleEntrance final : ChainEntrance {
  std::optional<Matrix> Enter(Ops& ops, Matrix joined, Matrix x) const override {
    Project(ops, fc, joined, x);
    return x;
  }

  SplitLinear fc;
};

}  // namespace

NeuralDrafter LoadEagle(const DrafterSource& source) {
  CheckTargetWidth(source, "hidden_size");
  const Blueprint blueprint = ReadHeadLayers(source, "layers.0.self_attn", /*qk_norm=*/false);
  const int width = blueprint.hidden();
  WeightLoader& loader = LayerLoader(source);
  // Training leaves both as they are in the target.
  loader.SkipMatrix("embed_tokens");
  loader.SkipMatrix("lm_head");

  // Published configs do not always say whether there is a bias.
  const bool bias = loader.Has("fc.bias") || source.config.FindFlag("bias").value_or(false);
  auto entrance = std::make_unique<EagleEntrance>();
  entrance->fc = LoadSplitLinear(loader, "fc", width, 2 * width, bias);
  ChainWeights weights{.embedding = source.target.embedding,
                       .entrance = std::move(entrance),
                       .layers = LoadChainLayers(loader, blueprint, "layers.0", width)};
  return MakeChainDrafter(std::move(weights), {.boundaries = {source.final_boundary()}},
                          {.weight = BorrowHead(source)});
}

}  // namespace lockstep
