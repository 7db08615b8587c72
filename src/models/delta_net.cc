#include "models/delta_net.h"

#include <array>

#include <fmt/core.h>

#include "models/short_conv.h"

namespace lockstep {
namespace {

struct GatedDeltaNet final : Mixer {
  std::int64_t ScratchWidth() const override {
    return Scratch::Width(state->input_floats) + 2 * Scratch::Width(gate.outputs());
  }

  // out = Norm(DeltaNet(QKV(h), A(h), B(h))) * SiLU(Gate(h))
  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    Ops& ops = context.ops;
    const Matrix inputs = scratch.Take(h.rows, state->input_floats);
    const Matrix g = scratch.Take(h.rows, gate.outputs());
    const Matrix o = scratch.Take(h.rows, gate.outputs());
    const DeltaNetInput input = Unpack(inputs);
    ops.Linear(h, std::array{qkv.Into(input.qkv), a.Into(input.a), b.Into(input.b), gate.Into(g)});
    state->LogDrafts(context, inputs);
    ops.DeltaNet(input, context.input.states, spec, state->States(context.memory), o);
    Normalize(ops, norm, o, o);
    sigmoid_gate ? ops.SigmoidGate(g, o, out) : ops.Glu(kSwiGlu, g, o, out);
  }

  void ReplayDrafts(Ops& ops, std::span<const StateSpan> spans,
                    const ModelMemory& memory) const override {
    ops.DeltaNet(Unpack(state->Log(memory)), spans, spec, state->States(memory), std::nullopt);
  }

  // The recurrence's inputs lie side by side, so that one copy logs them.
  DeltaNetInput Unpack(Matrix inputs) const {
    const int channels = qkv.outputs();
    const int heads = a.outputs();
    return {inputs.Cols(0, channels), inputs.Cols(channels, heads),
            inputs.Cols(channels + heads, heads)};
  }

  LinearWeights qkv;
  LinearWeights a;
  LinearWeights b;
  LinearWeights gate;
  NormWeights norm;  // Applies to each value head.
  DeltaNetSpec spec;
  bool sigmoid_gate = false;
};

// Returns the channels of the queries, keys and values of this rank's heads.
RowRanges ChannelsOf(const HeadSplit& split, const DeltaNetShape& shape) {
  const int all_keys = shape.key_heads * shape.key_dim;
  const IndexRange keys = split.groups.Times(shape.key_dim);
  const IndexRange values = split.columns.local();
  return {keys, {all_keys + keys.first, keys.count}, {2 * all_keys + values.first, values.count}};
}

void LoadSeparate(WeightLoader& loader, const std::string& module, int hidden,
                  const DeltaNetShape& shape, const HeadSplit& split, GatedDeltaNet& w) {
  const auto load = [&](const char* name, int outputs, WeightRole role, const RowRanges& local) {
    return LoadLinear(loader, module + name, outputs, hidden, false, role, local);
  };
  w.qkv = load(".in_proj_qkv", shape.channels(), WeightRole::kLayer, ChannelsOf(split, shape));
  w.gate = load(".in_proj_z", split.columns.total(), WeightRole::kLayer, {split.columns.local()});
  w.a = load(".in_proj_a", shape.value_heads, WeightRole::kRouter, {split.heads});
  w.b = load(".in_proj_b", shape.value_heads, WeightRole::kRouter, {split.heads});
}

void LoadByKeyHead(WeightLoader& loader, const std::string& module, int hidden,
                   const DeltaNetShape& shape, const HeadSplit& split, GatedDeltaNet& w) {
  const int sharers = shape.value_heads / shape.key_heads;
  const int values = sharers * shape.value_dim;
  const InterleavedMatrix qkvz{module + ".in_proj_qkvz",
                               hidden,
                               shape.key_heads,
                               {shape.key_dim, shape.key_dim, values, values}};
  w.qkv = qkvz.Load(loader, {0, 1, 2}, WeightRole::kLayer, ChannelsOf(split, shape));
  w.gate = qkvz.Load(loader, {3}, WeightRole::kLayer, {split.columns.local()});
  const InterleavedMatrix ba{module + ".in_proj_ba", hidden, shape.key_heads, {sharers, sharers}};
  w.a = ba.Load(loader, {1}, WeightRole::kRouter, {split.heads});
  w.b = ba.Load(loader, {0}, WeightRole::kRouter, {split.heads});
}

}  // namespace

DeltaNetOptions ReadDeltaNetOptions(const Config& config, DeltaNetLayout layout, float epsilon) {
  constexpr int kMaxHeads = 256;
  const DeltaNetShape shape{
      .key_heads = config.Int("linear_num_key_heads", 1, kMaxHeads),
      .value_heads = config.Int("linear_num_value_heads", 1, kMaxHeads),
      .key_dim = config.Int("linear_key_head_dim", 1, DeltaNetShape::kMaxHeadDim),
      .value_dim = config.Int("linear_value_head_dim", 1, DeltaNetShape::kMaxHeadDim),
      .conv_width = config.Int("linear_conv_kernel_dim", 1, DeltaNetShape::kMaxConvWidth)};
  if (shape.value_heads % shape.key_heads != 0) {
    config.Refuse("linear_num_key_heads",
                  fmt::format("it must divide the {} value heads", shape.value_heads));
  }
  return {shape, layout, epsilon};
}

std::unique_ptr<Mixer> DeltaNetOptions::Load(WeightLoader& loader, const std::string& layer,
                                             int hidden) const {
  const std::string name = Submodule(layer, module);
  const HeadSplit split =
      SplitHeads(loader.shard(), shape.value_heads, shape.key_heads, shape.value_dim);
  DeltaNetShape local = shape;
  local.key_heads = split.groups.count;
  local.value_heads = split.heads.count;
  if (Ops* device = loader.device()) device->PrepareDeltaNet(local);

  auto w = std::make_unique<GatedDeltaNet>();
  const auto load = layout == DeltaNetLayout::kSeparate ? LoadSeparate : LoadByKeyHead;
  load(loader, name, hidden, shape, split, *w);
  // This gain is stored as it is, even where all others are stored around zero.
  w->norm = LoadNorm(loader, name + ".norm", shape.value_dim, {.epsilon = epsilon});
  w->spec = {
      .shape = local,
      .conv = LoadCausalConv(loader, name + ".conv1d", {{shape.channels(), shape.conv_width}},
                             ChannelsOf(split, shape))
                  .taps,
      .a_log = loader.LoadVector(name + ".A_log", shape.value_heads, 0, {split.heads}),
      .dt_bias = loader.LoadVector(name + ".dt_bias", shape.value_heads, 0, {split.heads})};
  w->sigmoid_gate = sigmoid_gate;
  w->results = split.columns;
  w->output = LoadSplitLinear(loader, name + ".out_proj", hidden, split.columns.total(), false);
  w->state = StateClaim{.state_floats = local.StateFloats(),
                        .input_floats = local.channels() + 2 * local.value_heads};
  return w;
}

}  // namespace lockstep
