#include "ops/cuda/recurrence.h"

#include <algorithm>
#include <vector>

#include "ops/cuda/kernels/recurrence.h"
#include "ops/cuda/kernels/rows.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

int PreparedWidth(const DeltaArgs& args) { return args.channels() + 2 * args.value_heads; }

// The rows that go through the kernels together.
class DeltaWave {
 public:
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

  // Launches what was added, and leaves the wave empty.
  void Run(const Context& context, DeltaArgs args) {
    if (runs_.empty()) return;
    Launcher& launcher = context.launcher;
    args.runs = launcher.Stage(runs_);
    args.run_count = Count(runs_);
    args.snapshots = launcher.Stage(snapshots_);
    args.run_of_row = launcher.Stage(run_of_row_);
    args.rows = rows();
    *this = {};
    context.workspace.Divide([&](Workspace& space) {
      args.prepared = ViewOf(space.Take(args.rows, PreparedWidth(args)));
    });

    const int parts = 2 * args.key_heads + args.value_heads;
    const int runs = Padded(args.run_count);
    launcher.Add(kPrepareDelta,
                 {{Padded(args.rows), CeilDiv(parts, kPrepareWarps)}, {kWarp, kPrepareWarps}},
                 args);
    if (context.uses_tensor_cores()) {
      launcher.Add(
          args.key_dim == kCommonKeyDim ? kAdvanceCommonKeys : kAdvanceAnyKeys,
          {{runs, args.value_heads, CeilDiv(args.value_dim, kBlockColumns)}, {kStateWarps * kWarp}},
          args);
    } else {
      launcher.Add(
          kAdvanceDelta,
          {{runs, args.value_heads, CeilDiv(args.value_dim, kWarp)}, {kWarp}, args.advance_bytes()},
          args);
    }
    launcher.Add(
        kSaveHistory,
        {{runs, CeilDiv(args.channels(), kRowThreads)}, {std::min(args.channels(), kRowThreads)}},
        args);
  }

 private:
  std::vector<StateRun> runs_;
  std::vector<Snapshot> snapshots_;
  std::vector<int> run_of_row_;
};

}  // namespace

void DeltaNet(const Context& context, const DeltaNetInput& input,
              std::span<const StateSpan> sequences, const DeltaNetSpec& spec, Matrix states,
              std::optional<Matrix> out) {
  CheckDeltaNet(input, sequences, spec, states, out);
  const DeltaArgs args{.key_heads = spec.shape.key_heads,
                       .value_heads = spec.shape.value_heads,
                       .key_dim = spec.shape.key_dim,
                       .value_dim = spec.shape.value_dim,
                       .conv_width = spec.shape.conv_width,
                       .states = states.Row(0),
                       .slot_floats = states.stride,
                       .qkv = ViewOf(input.qkv),
                       .a = ViewOf(input.a),
                       .b = ViewOf(input.b),
                       .out = ViewOf(out.value_or(Matrix{})),
                       .conv = spec.conv.data.get(),
                       .a_log = spec.a_log.data.get(),
                       .dt_bias = spec.dt_bias.data.get()};

  // A span that outlasts a wave rests in its slot, which loses nothing. Its drafts cannot rest.
  const int wave_rows = context.WaveRows(input.qkv.rows, std::int64_t{4} * PreparedWidth(args));
  DeltaWave wave;
  for (const StateSpan& span : sequences) {
    int begin = 0;
    while (true) {
      const int end = begin + std::max(wave_rows - wave.rows(), 0);
      if (end >= span.rows - span.drafts && end > begin) break;
      if (end > begin) wave.Add(span, begin, end);
      wave.Run(context, args);
      begin = end;
    }
    wave.Add(span, begin, span.rows);
  }
  wave.Run(context, args);
}

}  // namespace lockstep::cuda
