#include "models/delta_net.h"

#include <array>
#include <vector>

#include <fmt/core.h>

namespace lockstep {
namespace {

HeadSplit SplitValueHeads(const Shard& shard, const StateShape& shape) {
  return SplitHeads(shard, shape.value_heads, shape.key_heads, shape.value_dim);
}

// The queries, keys and values of some heads.
RowRanges ChannelsOf(const HeadSplit& split, const StateShape& shape) {
  const int all_keys = shape.key_heads * shape.key_dim;
  const IndexRange keys = split.groups.Times(shape.key_dim);
  const IndexRange values = split.columns.local();
  return {keys, {all_keys + keys.first, keys.count}, {2 * all_keys + values.first, values.count}};
}

void LoadSeparate(WeightLoader& loader, const std::string& module, int hidden,
                  const StateShape& shape, const HeadSplit& split, DeltaNetWeights& w) {
  const auto load = [&](const char* name, int outputs, WeightRole role, const RowRanges& held) {
    return LoadLinear(loader, module + name, outputs, hidden, false, role, held);
  };
  w.qkv = load(".in_proj_qkv", shape.channels(), WeightRole::kLayer, ChannelsOf(split, shape));
  w.gate = load(".in_proj_z", split.columns.total(), WeightRole::kLayer, {split.columns.local()});
  w.a = load(".in_proj_a", shape.value_heads, WeightRole::kRouter, {split.heads});
  w.b = load(".in_proj_b", shape.value_heads, WeightRole::kRouter, {split.heads});
}

void LoadByKeyHead(WeightLoader& loader, const std::string& module, int hidden,
                   const StateShape& shape, const HeadSplit& split, DeltaNetWeights& w) {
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

Vector LoadTaps(WeightLoader& loader, const std::string& name, const StateShape& shape,
                const RowRanges& held_channels) {
  const int channels = shape.channels();
  const int width = shape.conv_width;
  const std::vector<float> stored = loader.ReadFloats(name, {channels, 1, width});
  std::vector<float> taps(stored.size());
  RowRanges held;
  for (int tap = 0; tap < width; ++tap) {
    for (int channel = 0; channel < channels; ++channel) {
      taps[tap * channels + channel] = stored[channel * width + tap];
    }
    for (const auto [first, count] : held_channels) held.push_back({tap * channels + first, count});
  }
  return loader.MakeVector(taps, held);
}

// The recurrence's inputs lie side by side, so that one copy logs them.
int InputWidth(const DeltaNetWeights& w) { return w.qkv.outputs() + 2 * w.a.outputs(); }

DeltaNetInput Unpack(const DeltaNetWeights& w, Matrix inputs) {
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

StateShape ShardState(const Shard& shard, StateShape shape) {
  const HeadSplit split = SplitValueHeads(shard, shape);
  shape.key_heads = split.groups.count;
  shape.value_heads = split.heads.count;
  return shape;
}

DeltaNetWeights LoadDeltaNet(WeightLoader& loader, const std::string& module, int hidden,
                             float epsilon, const DeltaNetOptions& options) {
  const StateShape& shape = options.shape;
  const HeadSplit split = SplitValueHeads(loader.shard(), shape);
  DeltaNetWeights w{.results = split.columns};
  const auto load = options.layout == DeltaNetLayout::kSeparate ? LoadSeparate : LoadByKeyHead;
  load(loader, module, hidden, shape, split, w);
  // This gain is stored as it is, even where all others are stored around zero.
  w.norm = LoadNorm(loader, module + ".norm", shape.value_dim, {.epsilon = epsilon});
  w.spec = {.layer = options.state_layer,
            .conv = LoadTaps(loader, module + ".conv1d.weight", shape, ChannelsOf(split, shape)),
            .a_log = loader.LoadVector(module + ".A_log", shape.value_heads, 0, {split.heads}),
            .dt_bias = loader.LoadVector(module + ".dt_bias", shape.value_heads, 0, {split.heads})};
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
  const DeltaNetInput input = Unpack(w, inputs);
  pass.ops.Linear(h, std::array{w.qkv.Into(input.qkv), w.a.Into(input.a), w.b.Into(input.b),
                                w.gate.Into(gate)});
  if (const std::vector<int>& drafts = pass.input.drafts; !drafts.empty()) {
    pass.ops.GatherRows(inputs, drafts, LogOf(w, pass.memory).Rows(0, Count(drafts)));
  }
  pass.ops.DeltaNet(input, pass.input.states, w.spec, *pass.memory.states, out);
  Normalize(pass.ops, w.norm, out, out);
  pass.ops.Glu(kSwiGlu, gate, out, out);
}

void ReplayDrafts(Ops& ops, const DeltaNetWeights& w, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  ops.DeltaNet(Unpack(w, LogOf(w, memory)), spans, w.spec, *memory.states, std::nullopt);
}

}  // namespace lockstep
