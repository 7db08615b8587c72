#include "models/mlp_and_moe.h"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <vector>

namespace lockstep {
namespace {

struct MlpAndMoe final : FeedForward {
  std::int64_t ScratchWidth() const override {
    return 3 * Scratch::Width(mlp.down.outputs()) +
           std::max(mlp.ScratchWidth(), moe.ScratchWidth());
  }

  void Add(Ops& ops, Matrix x, Scratch scratch, Matrix out) const override {
    const Matrix h = scratch.Take(x.rows, x.cols, ops.operand_type());
    const Matrix routed_by = scratch.Take(x.rows, x.cols, ops.operand_type());
    const Matrix y = scratch.Take(x.rows, x.cols);
    const auto add_normalised = [&](const NormWeights& norm) {
      Normalize(ops, norm, y, y);
      ops.Add(y, out);
    };

    Normalize(ops, before_mlp, x, h);
    ops.Zero(y);
    mlp.Add(ops, h, scratch, y);
    add_normalised(after_mlp);

    Normalize(ops, before_router, x, routed_by);
    Normalize(ops, before_experts, x, h);
    ops.Zero(y);
    moe.AddRoutedBy(ops, routed_by, h, scratch, y);
    add_normalised(after_experts);
  }

  NormWeights before_mlp;
  Mlp mlp;
  NormWeights after_mlp;
  NormWeights before_router;
  NormWeights before_experts;
  Moe moe;
  NormWeights after_experts;
};

}  // namespace

std::unique_ptr<FeedForward> MlpAndMoeOptions::Load(WeightLoader& loader, const std::string& layer,
                                                    int hidden) const {
  const auto load_norm = [&](const char* name) {
    return LoadNorm(loader, Submodule(layer, name), hidden, norm);
  };
  auto w = std::make_unique<MlpAndMoe>();
  w->before_mlp = load_norm("pre_feedforward_layernorm");
  w->mlp = LoadMlp(loader, layer, hidden, mlp);
  w->after_mlp = load_norm("post_feedforward_layernorm_1");

  std::vector<float> gains = loader.ReadFloats(Submodule(layer, "router.scale"), {hidden});
  for (float& gain : gains) gain /= std::sqrt(static_cast<float>(hidden));
  w->before_router = {loader.MakeVector(gains), norm.epsilon};
  w->before_experts = load_norm("pre_feedforward_layernorm_2");
  w->moe = LoadMoe(loader, layer, hidden, moe);
  w->after_experts = load_norm("post_feedforward_layernorm_2");
  return w;
}

}  // namespace lockstep
