#include "models/mamba.h"

#include <array>
#include <numeric>
#include <optional>
#include <vector>

#include "models/short_conv.h"

namespace lockstep {
namespace {

struct Mamba final : Mixer {
  std::int64_t ScratchWidth() const override {
    return Scratch::Width(width() + state->input_floats) + Scratch::Width(conv.shape.channels) +
           Scratch::Width(width());
  }

  // out = GroupNorm(Scan(SiLU(Conv(XBC(h))), Dt(h)) * SiLU(Gate(h)))
  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    Ops& ops = context.ops;
    const Matrix projected = scratch.Take(h.rows, width() + state->input_floats);
    const Matrix convolved = scratch.Take(h.rows, conv.shape.channels);
    const Matrix y = scratch.Take(h.rows, width());
    const Matrix inputs = projected.Cols(width(), state->input_floats);
    ops.Linear(h, std::array{gate_xbc.Into(projected.Cols(0, gate_xbc.outputs())),
                             dt.Into(projected.Cols(gate_xbc.outputs(), dt.outputs()))});
    state->LogDrafts(context, inputs);
    Advance(ops, inputs, context.input.states, context.memory, convolved, y);
    ops.Glu(kSwiGlu, projected.Cols(0, width()), y, y);
    ops.GroupRmsNorm(y, width() / scan.shape.groups, norm.gain, norm.epsilon, out);
  }

  void ReplayDrafts(Ops& ops, std::span<const StateSpan> spans,
                    const ModelMemory& memory) const override {
    Advance(ops, state->Log(memory), spans, memory, state->ReplayScratch(memory), std::nullopt);
  }

  // `inputs` has x, b, c and dt side by side, so that one copy logs them. `xbc` is scratch.
  void Advance(Ops& ops, Matrix inputs, std::span<const StateSpan> spans, const ModelMemory& memory,
               Matrix xbc, std::optional<Matrix> y) const {
    const Matrix states = state->States(memory);
    const int scan_floats = scan.shape.StateFloats();
    const int shared = scan.shape.groups * scan.shape.state_size;
    ops.CausalConv(inputs.Cols(0, xbc.cols), spans, conv,
                   states.Cols(scan_floats, conv.shape.StateFloats()), xbc);
    ops.SelectiveScan({.x = xbc.Cols(0, width()),
                       .b = xbc.Cols(width(), shared),
                       .c = xbc.Cols(width() + shared, shared),
                       .dt = inputs.Cols(xbc.cols, scan.shape.heads)},
                      spans, scan, states.Cols(0, scan_floats), y);
  }

  int width() const { return scan.shape.heads * scan.shape.head_dim; }

  LinearWeights gate_xbc;
  LinearWeights dt;
  CausalConvSpec conv;
  ScanSpec scan;
  NormWeights norm;
};

}  // namespace

std::unique_ptr<Mixer> MambaOptions::Load(WeightLoader& loader, const std::string& layer,
                                          int hidden) const {
  const std::string name = Submodule(layer, module);
  const int group_heads = shape.heads / shape.groups;
  const int width = shape.heads * shape.head_dim;
  const int shared = shape.groups * shape.state_size;
  const int channels = width + 2 * shared;

  // The norm sums over a group, so no group is divided among ranks.
  const HeadSplit split =
      SplitHeads(loader.shard(), shape.groups, shape.groups, group_heads * shape.head_dim);
  const IndexRange heads = split.groups.Times(group_heads);
  const IndexRange x = split.columns.local();
  const IndexRange b = split.groups.Times(shape.state_size);
  const RowRanges xbc{x, {width + b.first, b.count}, {width + shared + b.first, b.count}};
  ScanShape local = shape;
  local.groups = split.groups.count;
  local.heads = heads.count;
  if (Ops* device = loader.device()) device->PrepareScan(local);

  // One stored matrix has the rows of the gate, of x, b and c, and of dt. Those of dt set how fast
  // the state decays, and are kept from `--quantization` as a router's are.
  auto w = std::make_unique<Mamba>();
  const int outputs = width + channels + shape.heads;
  RowRanges gate_xbc{x};
  for (const auto [first, count] : xbc) gate_xbc.push_back({width + first, count});
  w->gate_xbc = LoadLinear(loader, name + ".in_proj", outputs, hidden, projection_bias,
                           WeightRole::kLayer, gate_xbc);
  std::vector<int> dt_rows(shape.heads);
  std::iota(dt_rows.begin(), dt_rows.end(), width + channels);
  w->dt = LoadLinearRows(loader, name + ".in_proj", outputs, hidden, projection_bias, dt_rows,
                         WeightRole::kRouter, {heads});

  w->conv =
      LoadCausalConv(loader, name + ".conv1d",
                     {.shape = {channels, conv_width}, .has_bias = conv_bias, .silu = true}, xbc);
  const auto by_head = [&](const char* tensor) {
    return loader.LoadVector(name + tensor, shape.heads, 0, {heads});
  };
  w->scan = {.shape = local,
             .a_log = by_head(".A_log"),
             .dt_bias = by_head(".dt_bias"),
             .skip = by_head(".D"),
             .limits = limits};
  w->norm = {loader.LoadVector(name + ".norm.weight", width, 0, {x}), epsilon};
  w->results = split.columns;
  w->output = LoadSplitLinear(loader, name + ".out_proj", hidden, width, projection_bias);
  w->state = StateClaim{.state_floats = local.StateFloats() + w->conv.shape.StateFloats(),
                        .input_floats = w->conv.shape.channels + local.heads,
                        .replay_floats = w->conv.shape.channels};
  return w;
}

}  // namespace lockstep
