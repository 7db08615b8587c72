#include "models/mlp.h"

#include <array>

namespace lockstep {

MlpOptions ReadMlpOptions(const Config& config, bool has_bias) {
  return {config.Int("intermediate_size", 1, kMaxWidth), has_bias};
}

MlpWeights LoadMlp(WeightLoader& loader, const std::string& module, int hidden,
                   const MlpOptions& options) {
  const auto [width, has_bias] = options;
  return {.gate = LoadLinear(loader, module + ".gate_proj", width, hidden, has_bias),
          .up = LoadLinear(loader, module + ".up_proj", width, hidden, has_bias),
          .down = LoadLinear(loader, module + ".down_proj", hidden, width, has_bias)};
}

std::int64_t ScratchWidth(const MlpWeights& w) { return 2 * Scratch::Width(w.gate.outputs()); }

void AddFeedForward(Ops& ops, const MlpWeights& w, Matrix h, Scratch scratch, Matrix x) {
  const Matrix gate = scratch.Take(h.rows, w.gate.outputs());
  const Matrix up = scratch.Take(h.rows, w.up.outputs());
  ops.Linear(h, std::array{w.gate.Into(gate), w.up.Into(up)});
  ops.SwiGlu(gate, up, gate);
  ops.Linear(gate, std::array{w.down.AddTo(x)});
}

}  // namespace lockstep
