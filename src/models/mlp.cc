#include "models/mlp.h"

#include <array>
#include <optional>

namespace lockstep {

std::int64_t Mlp::ScratchWidth() const {
  return Scratch::Width(down.inputs()) + Scratch::Width(up.outputs());
}

void Mlp::Add(Ops& ops, Matrix h, Scratch scratch, Matrix out) const {
  const Matrix all = scratch.Take(h.rows, down.inputs(), ops.operand_type());
  const Matrix u = scratch.Take(h.rows, up.outputs());
  if (activation.gated()) {
    ops.GatedLinear(h, activation, gate.Into(activations.LocalColumns(all)), up.Into(u));
  } else {
    ops.Linear(h, std::array{up.Into(u)});
    ops.Glu(activation, u, u, activations.LocalColumns(all));
  }
  activations.Gather(all);
  AddProjection(ops, down, all, out);
}

std::unique_ptr<FeedForward> MlpOptions::Load(WeightLoader& loader, const std::string& layer,
                                              int hidden) const {
  return std::make_unique<Mlp>(LoadMlp(loader, layer, hidden, *this));
}

Activation ReadActivation(const Config& config, std::string_view key, const Activation& fallback) {
  const std::optional<std::string> name = config.FindText(key);
  if (!name) return fallback;
  if (name == "silu" || name == "swish") return kSwiGlu;
  if (name == "gelu_pytorch_tanh" || name == "gelu_new") return kGeGlu;
  config.Refuse(key, "only gelu_pytorch_tanh and silu are supported. Use another model");
}

MlpOptions ReadMlpOptions(const Config& config, bool has_bias) {
  return {config.Int("intermediate_size", 1, kMaxWidth), has_bias};
}

Mlp LoadMlp(WeightLoader& loader, const std::string& layer, int hidden, const MlpOptions& options) {
  const std::string module = Submodule(layer, options.names.module);
  Mlp mlp;
  mlp.activation = options.activation;
  mlp.activations = SplitOutputs(loader.shard(), options.width);
  const auto load = [&](const std::string& name, int part) {
    const RowRanges local{mlp.activations.local()};
    if (options.names.fused.empty()) {
      return LoadLinear(loader, Submodule(module, name), options.width, hidden, options.has_bias,
                        WeightRole::kLayer, local);
    }
    const InterleavedMatrix both{Submodule(module, options.names.fused),
                                 hidden,
                                 /*heads=*/1,
                                 {options.width, options.width},
                                 options.has_bias};
    return both.Load(loader, {part}, WeightRole::kLayer, local);
  };
  if (options.activation.gated()) mlp.gate = load(options.names.gate, 0);
  mlp.up = load(options.names.up, 1);
  mlp.down = LoadSplitLinear(loader, Submodule(module, options.names.down), hidden, options.width,
                             options.has_bias);
  return mlp;
}

}  // namespace lockstep
