#include "models/mlp.h"

#include <array>
#include <utility>

namespace lockstep {

MlpOptions ReadMlpOptions(const Config& config, bool has_bias) {
  return {config.Int("intermediate_size", 1, kMaxWidth), has_bias};
}

MlpWeights LoadMlp(WeightLoader& loader, const std::string& module, int hidden,
                   const MlpOptions& options) {
  Split activations = SplitOutputs(loader.shard(), options.width);
  const RowRanges held{activations.local()};
  const auto load = [&](const char* name) {
    return LoadLinear(loader, module + name, options.width, hidden, options.has_bias,
                      WeightRole::kLayer, held);
  };
  return {.activations = std::move(activations),
          .gate = load(".gate_proj"),
          .up = load(".up_proj"),
          .down = LoadSplitLinear(loader, module + ".down_proj", hidden, options.width,
                                  options.has_bias)};
}

std::int64_t ScratchWidth(const MlpWeights& w) {
  return Scratch::Width(w.down.inputs()) + Scratch::Width(w.up.outputs());
}

void AddFeedForward(Ops& ops, const MlpWeights& w, Matrix h, Scratch scratch, Matrix x) {
  const Matrix activations = scratch.Take(h.rows, w.down.inputs());
  const Matrix gate = w.activations.LocalColumns(activations);
  const Matrix up = scratch.Take(h.rows, w.up.outputs());
  ops.Linear(h, std::array{w.gate.Into(gate), w.up.Into(up)});
  ops.Glu(kSwiGlu, gate, up, gate);
  w.activations.Gather(activations);
  AddProjection(ops, w.down, activations, x);
}

}  // namespace lockstep
