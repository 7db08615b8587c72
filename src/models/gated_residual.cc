#include "models/gated_residual.h"

#include <array>
#include <optional>
#include <span>

namespace lockstep {
namespace {

// Every rank has all of it, since dividing it would cost two exchanges for each part of a layer.
struct GatedResidual final : Residual {
  std::int64_t ScratchWidth() const override {
    return 2 * Scratch::Width(up.outputs()) + Scratch::Width(up.inputs());
  }

  void Read(Ops& ops, Matrix x, Scratch scratch, Matrix h, Matrix memo) const override {
    const Matrix normed = scratch.Take(x.rows, x.cols);
    const Matrix low = scratch.Take(x.rows, down.outputs());
    const Matrix gates = scratch.Take(x.rows, x.cols);
    const float share = 1 / static_cast<float>(streams);
    ops.GroupRmsNorm(x, h.cols, norm.gain, norm.epsilon, normed);
    std::array<Projection, 2> products{down.Into(low)};
    if (inject) products[1] = inject->Into(memo);
    ops.Linear(normed, std::span(products).first(inject ? 2 : 1));
    if (inject) ops.Map({.kind = Elementwise::Kind::kSigmoid, .inner = share, .outer = 2}, memo);
    ops.Map({.inner = share}, low);
    ops.SigmoidGate(low, low, low);
    ops.Linear(low, std::array{up.Into(gates)});
    ops.MixStreams(gates, normed, h);
  }

  void Write(Ops& ops, Matrix y, Matrix memo, Matrix x) const override {
    ops.AddToStreams(y, memo, x);
  }

  NormWeights norm;
  LinearWeights down;
  LinearWeights up;
  std::optional<LinearWeights> inject;
};

}  // namespace

std::unique_ptr<Residual> GatedResidualOptions::Load(WeightLoader& loader, const std::string& layer,
                                                     int hidden) const {
  const std::string name = Submodule(layer, module);
  const int width = streams * hidden;
  auto w = std::make_unique<GatedResidual>();
  w->streams = streams;
  w->norm = LoadNorm(loader, name + ".hc_norm", width, norm);
  // Every part's input passes through these two, so like the head they keep at least 8 bits.
  w->down =
      LoadLinear(loader, name + ".input_mix_weight_down", rank, width, false, WeightRole::kHead);
  w->up = LoadLinear(loader, name + ".input_mix_weight_up", width, rank, false, WeightRole::kHead);
  const std::string inject = name + ".block_inject_weight";
  if (writes) {
    w->inject = LoadLinear(loader, inject, streams, width, false, WeightRole::kRouter);
    w->memo_floats = streams;
  } else {
    loader.SkipMatrix(inject);  // Some checkpoints store it, though nothing reads it.
  }
  return w;
}

}  // namespace lockstep
