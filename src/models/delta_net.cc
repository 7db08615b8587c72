#include "models/delta_net.h"

#include <array>
#include <vector>

#include <fmt/core.h>

namespace lockstep {
namespace {

void LoadSeparate(WeightLoader& loader, const std::string& module, int hidden,
                  const StateShape& shape, DeltaNetWeights& w) {
  const int heads = shape.value_heads;
  w.qkv = LoadLinear(loader, module + ".in_proj_qkv", shape.channels(), hidden, false);
  w.gate = LoadLinear(loader, module + ".in_proj_z", heads * shape.value_dim, hidden, false);
  w.a.weight = loader.LoadMatrix(module + ".in_proj_a", heads, hidden, WeightRole::kRouter);
  w.b.weight = loader.LoadMatrix(module + ".in_proj_b", heads, hidden, WeightRole::kRouter);
}

void LoadByKeyHead(WeightLoader& loader, const std::string& module, int hidden,
                   const StateShape& shape, DeltaNetWeights& w) {
  const int sharers = shape.value_heads / shape.key_heads;
  const int values = sharers * shape.value_dim;
  const InterleavedMatrix qkvz{module + ".in_proj_qkvz",
                               hidden,
                               shape.key_heads,
                               {shape.key_dim, shape.key_dim, values, values}};
  w.qkv = qkvz.Load(loader, {0, 1, 2}, WeightRole::kLayer);
  w.gate = qkvz.Load(loader, {3}, WeightRole::kLayer);
  const InterleavedMatrix ba{module + ".in_proj_ba", hidden, shape.key_heads, {sharers, sharers}};
  w.a = ba.Load(loader, {1}, WeightRole::kRouter);
  w.b = ba.Load(loader, {0}, WeightRole::kRouter);
}

Vector LoadTaps(WeightLoader& loader, const std::string& name, int channels, int width) {
  const std::vector<float> stored = loader.ReadFloats(name, {channels, 1, width});
  std::vector<float> taps(stored.size());
  for (int channel = 0; channel < channels; ++channel) {
    for (int tap = 0; tap < width; ++tap) {
      taps[tap * channels + channel] = stored[channel * width + tap];
    }
  }
  return loader.MakeVector(taps);
}

// The recurrence's inputs lie side by side, so that one copy logs them.
int InputWidth(const DeltaNetWeights& w) { return w.qkv.outputs() + 2 * w.a.outputs(); }

DeltaNetInput Split(const DeltaNetWeights& w, Matrix inputs) {
  const int channels = w.qkv.outputs();
  const int heads = w.a.outputs();
  return {inputs.Cols(0, channels), inputs.Cols(channels, heads),
          inputs.Cols(channels + heads, heads)};
}

Matrix LogOf(const DeltaNetWeights& w, const ModelMemory& memory) {
  return memory.draft_log.Cols(w.spec.layer * InputWidth(w), InputWidth(w));
}

}  // namespace

DeltaNetOptions ReadDeltaNetOptions(const Config& config, DeltaNetLayout layout) {
  constexpr int kMaxHeads = 256;
  const StateShape shape{
      .key_heads = config.Int("linear_num_key_heads", 1, kMaxHeads),
      .value_heads = config.Int("linear_num_value_heads", 1, kMaxHeads),
      .key_dim = config.Int("linear_key_head_dim", 1, StateShape::kMaxHeadDim),
      .value_dim = config.Int("linear_value_head_dim", 1, StateShape::kMaxHeadDim),
      .conv_width = config.Int("linear_conv_kernel_dim", 1, StateShape::kMaxConvWidth)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.Refuse("linear_num_key_heads",
                  fmt::format("it must divide the {} value heads", shape.value_heads));
  }
  return {shape, layout};
}

DeltaNetWeights LoadDeltaNet(WeightLoader& loader, const std::string& module, int hidden,
                             float epsilon, const DeltaNetOptions& options) {
  const StateShape& shape = options.shape;
  DeltaNetWeights w;
  const auto load = options.layout == DeltaNetLayout::kSeparate ? LoadSeparate : LoadByKeyHead;
  load(loader, module, hidden, shape, w);
  // This gain is stored as it is, even where all others are stored around zero.
  w.norm = LoadNorm(loader, module + ".norm", shape.value_dim, {.epsilon = epsilon});
  w.spec = {.layer = options.state_layer,
            .conv = LoadTaps(loader, module + ".conv1d.weight", shape.channels(), shape.conv_width),
            .a_log = loader.LoadVector(module + ".A_log", shape.value_heads),
            .dt_bias = loader.LoadVector(module + ".dt_bias", shape.value_heads)};
  return w;
}

int DraftLogWidth(const StateShape& shape) {
  return shape.layers * (shape.channels() + 2 * shape.value_heads);
}

std::int64_t ScratchWidth(const DeltaNetWeights& w) {
  return Scratch::Width(InputWidth(w)) + Scratch::Width(w.gate.outputs());
}

void Mix(const Pass& pass, const DeltaNetWeights& w, Matrix h, Scratch scratch, Matrix out) {
  const Matrix inputs = scratch.Take(h.rows, InputWidth(w));
  const Matrix gate = scratch.Take(h.rows, w.gate.outputs());
  const DeltaNetInput input = Split(w, inputs);
  pass.ops.Linear(h, std::array{w.qkv.Into(input.qkv), w.a.Into(input.a), w.b.Into(input.b),
                                w.gate.Into(gate)});
  if (const std::vector<int>& drafts = pass.input.drafts; !drafts.empty()) {
    pass.ops.GatherRows(inputs, drafts, LogOf(w, pass.memory).Rows(0, Count(drafts)));
  }
  pass.ops.DeltaNet(input, pass.input.states, w.spec, *pass.memory.states, out);
  Normalize(pass.ops, w.norm, out, out);
  pass.ops.SwiGlu(gate, out, out);
}

void ReplayDrafts(Ops& ops, const DeltaNetWeights& w, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  ops.DeltaNet(Split(w, LogOf(w, memory)), spans, w.spec, *memory.states, std::nullopt);
}

}  // namespace lockstep
