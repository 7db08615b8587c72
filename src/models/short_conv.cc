#include "models/short_conv.h"

#include <array>
#include <vector>

namespace lockstep {
namespace {

struct ShortConv final : Mixer {
  std::int64_t ScratchWidth() const override { return Scratch::Width(input.outputs()); }

  // out = C(h) * Conv(B(h) * X(h))
  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    Ops& ops = context.ops;
    const Matrix projected = scratch.Take(h.rows, input.outputs());
    const Matrix b = projected.Cols(0, out.cols);
    const Matrix c = projected.Cols(out.cols, out.cols);
    const Matrix x = projected.Cols(2 * out.cols, out.cols);
    ops.Linear(h, std::array{input.Into(projected)});
    ops.Multiply(b, x, x);
    state->LogDrafts(context, x);
    ops.CausalConv(x, context.input.states, conv, state->States(context.memory), b);
    ops.Multiply(c, b, out);
  }

  void ReplayDrafts(Ops& ops, std::span<const StateSpan> spans,
                    const ModelMemory& memory) const override {
    ops.CausalConv(state->Log(memory), spans, conv, state->States(memory), std::nullopt);
  }

  LinearWeights input;  // This rank's channels of B, then of C, then of X.
  CausalConvSpec conv;
};

}  // namespace

CausalConvSpec LoadCausalConv(WeightLoader& loader, const std::string& module,
                              const CausalConvOptions& options, const RowRanges& local) {
  const int channels = options.shape.channels;
  const int width = options.shape.width;
  const std::vector<float> stored = loader.ReadFloats(module + ".weight", {channels, 1, width});
  std::vector<float> taps(stored.size());
  RowRanges local_taps;
  for (int tap = 0; tap < width; ++tap) {
    for (int channel = 0; channel < channels; ++channel) {
      taps[tap * channels + channel] = stored[channel * width + tap];
    }
    for (const auto [first, count] : local) local_taps.push_back({tap * channels + first, count});
  }
  CausalConvSpec spec{
      .shape = options.shape, .taps = loader.MakeVector(taps, local_taps), .silu = options.silu};
  spec.shape.channels = spec.taps.size / width;
  if (options.has_bias) spec.bias = loader.LoadVector(module + ".bias", channels, 0, local);
  return spec;
}

std::unique_ptr<Mixer> ShortConvOptions::Load(WeightLoader& loader, const std::string& layer,
                                              int hidden) const {
  const std::string name = Submodule(layer, module);
  auto w = std::make_unique<ShortConv>();
  w->results = SplitOutputs(loader.shard(), hidden);
  const auto [first, count] = w->results.local();
  w->input = LoadLinear(loader, name + ".in_proj", 3 * hidden, hidden, has_bias, WeightRole::kLayer,
                        {{first, count}, {hidden + first, count}, {2 * hidden + first, count}});
  w->conv = LoadCausalConv(loader, name + ".conv", {.shape = {hidden, width}, .has_bias = has_bias},
                           {{first, count}});
  w->output = LoadSplitLinear(loader, name + ".out_proj", hidden, hidden, has_bias);
  w->state = StateClaim{.state_floats = w->conv.shape.StateFloats(), .input_floats = count};
  return w;
}

}  // namespace lockstep
