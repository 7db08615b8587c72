#include "ops/cuda/recurrence.h"

#include <algorithm>
#include <vector>

#include "ops/cuda/kernels/recurrence.h"
#include "ops/cuda/kernels/rows.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

// The rows that go through the kernels together.
class StateWave {
 public:
  bool empty() const { return runs_.empty(); }
  int rows() const { return Count(run_of_row_); }

  // Adds the rows of `span` from `begin` to `end`.
  void Add(const StateSpan& span, int begin, int end) {
    StateRun run{.first_row = span.first_row + begin,
                 .first_prepared = rows(),
                 .rows = end - begin,
                 .kept_rows = std::min(end, span.rows - span.drafts) - begin,
                 .from = begin > 0 ? span.slot : span.from.value_or(-1),
                 .slot = span.slot,
                 .first_snapshot = Count(snapshots_)};
    for (const Snapshot& snapshot : span.snapshots) {
      if (snapshot.rows <= begin || snapshot.rows > end) continue;
      snapshots_.push_back({snapshot.rows - begin, snapshot.slot});
      ++run.snapshots;
    }
    run_of_row_.insert(run_of_row_.end(), run.rows, Count(runs_));
    runs_.push_back(run);
  }

  // Hands what was added to the device, and leaves the wave empty.
  StateRuns Stage(Launcher& launcher, std::optional<Matrix> out) {
    const StateRuns staged{.runs = launcher.Stage(runs_),
                           .run_count = Count(runs_),
                           .snapshots = launcher.Stage(snapshots_),
                           .run_of_row = launcher.Stage(run_of_row_),
                           .rows = rows(),
                           .out = ViewOf(out.value_or(Matrix{}))};
    *this = {};
    return staged;
  }

 private:
  std::vector<StateRun> runs_;
  std::vector<Snapshot> snapshots_;
  std::vector<int> run_of_row_;
};

// Calls `launch(args)` for each wave, with room for its prepared rows. A span that outlasts a wave
// rests in its slot, which loses nothing. Its drafts cannot rest.
template <typename Launch>
void ForEachStateWave(const Context& context, std::span<const StateSpan> sequences, int rows,
                      const HeadArgs& heads, std::optional<Matrix> out, const Launch& launch) {
  StateWave wave;
  const auto run = [&] {
    if (wave.empty()) return;
    AdvanceArgs args{wave.Stage(context.launcher, out), heads, {}};
    context.workspace.Divide([&](Workspace& space) {
      args.prepared = ViewOf(space.Take(args.rows, heads.prepared_width()));
    });
    launch(args);
  };
  const int wave_rows = context.WaveRows(rows, std::int64_t{4} * heads.prepared_width());
  for (const StateSpan& span : sequences) {
    int begin = 0;
    while (true) {
      const int end = begin + std::max(wave_rows - wave.rows(), 0);
      if (end >= span.rows - span.drafts && end > begin) break;
      if (end > begin) wave.Add(span, begin, end);
      run();
      begin = end;
    }
    wave.Add(span, begin, span.rows);
  }
  run();
}

// A thread for each of `columns`, for each of `count` rows or runs.
Grid ColumnGrid(int count, int columns) {
  return {{Padded(count), CeilDiv(columns, kRowThreads)}, {std::min(columns, kRowThreads)}};
}

Grid RegisterGrid(const AdvanceArgs& args) {
  return {{Padded(args.run_count), args.value_heads, CeilDiv(args.value_dim, kBlockColumns)},
          {kStateWarps * kWarp}};
}

void SaveHistory(Launcher& launcher, const ConvArgs& args) {
  launcher.Add(kSaveHistory, ColumnGrid(args.run_count, args.conv.shape.channels), args);
}

}  // namespace

void DeltaNet(const Context& context, const DeltaNetInput& input,
              std::span<const StateSpan> sequences, const DeltaNetSpec& spec, Matrix states,
              std::optional<Matrix> out) {
  CheckDeltaNet(input, sequences, spec, states, out);
  const DeltaNetShape& shape = spec.shape;
  const HeadArgs heads{shape.key_heads, shape.value_heads, shape.key_dim,
                       shape.value_dim, ViewOf(states),    nullptr};
  // The past rows of qkv follow the last head's S.
  const Convolution conv{.shape = {shape.channels(), shape.conv_width},
                         .x = ViewOf(input.qkv),
                         .taps = spec.conv.data.get(),
                         .silu = true,
                         .history = {heads.State(0, shape.value_heads), states.stride}};
  Launcher& launcher = context.launcher;
  ForEachStateWave(context, sequences, input.qkv.rows, heads, out, [&](const AdvanceArgs& args) {
    const int parts = 2 * args.key_heads + args.value_heads;
    launcher.Add(kPrepareDelta,
                 {{Padded(args.rows), CeilDiv(parts, kPrepareWarps)}, {kWarp, kPrepareWarps}},
                 DeltaArgs{args, conv, ViewOf(input.a), ViewOf(input.b), spec.a_log.data.get(),
                           spec.dt_bias.data.get()});
    if (context.uses_tensor_cores()) {
      launcher.Add(args.key_dim == kCommonKeyDim ? kAdvanceCommonKeys : kAdvanceAnyKeys,
                   RegisterGrid(args), args);
    } else {
      launcher.Add(kAdvanceDelta,
                   {{Padded(args.run_count), args.value_heads, CeilDiv(args.value_dim, kWarp)},
                    {kWarp},
                    args.advance_bytes()},
                   args);
    }
    SaveHistory(launcher, {args, conv});
  });
}

void CausalConv(const Context& context, Matrix x, std::span<const StateSpan> sequences,
                const CausalConvSpec& spec, Matrix states, std::optional<Matrix> out) {
  CheckCausalConv(x, sequences, spec, states, out);
  StateWave wave;
  for (const StateSpan& span : sequences) wave.Add(span, 0, span.rows);
  if (wave.empty()) return;
  const ConvArgs args{wave.Stage(context.launcher, out),
                      {.shape = spec.shape,
                       .x = ViewOf(x),
                       .taps = spec.taps.data.get(),
                       .bias = spec.bias ? spec.bias->data.get() : nullptr,
                       .silu = spec.silu,
                       .history = ViewOf(states)}};
  if (out) context.launcher.Add(kConvolveRuns, ColumnGrid(args.rows, x.cols), args);
  SaveHistory(context.launcher, args);
}

void SelectiveScan(const Context& context, const ScanInput& input,
                   std::span<const StateSpan> sequences, const ScanSpec& spec, Matrix states,
                   std::optional<Matrix> out) {
  CheckScan(input, sequences, spec, states, out);
  const ScanShape& shape = spec.shape;
  const HeadArgs heads{shape.groups,   shape.heads,    shape.state_size,
                       shape.head_dim, ViewOf(states), spec.skip.data.get()};
  ForEachStateWave(context, sequences, input.x.rows, heads, out, [&](const AdvanceArgs& args) {
    context.launcher.Add(
        kPrepareScan, ColumnGrid(args.rows, args.channels() + shape.heads),
        ScanArgs{args, ViewOf(input.x), ViewOf(input.b), ViewOf(input.c), ViewOf(input.dt),
                 spec.a_log.data.get(), spec.dt_bias.data.get(), spec.limits});
    context.launcher.Add(args.key_dim == kCommonKeyDim ? kScanCommonStates : kScanAnyStates,
                         RegisterGrid(args), args);
  });
}

}  // namespace lockstep::cuda
