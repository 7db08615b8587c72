#include "ops/cuda/recurrence.h"

#include <algorithm>
#include <array>
#include <limits>

#include "ops/cuda/rows.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

int PreparedWidth(const StateShape& shape) { return shape.channels() + 2 * shape.value_heads; }

}  // namespace

DeviceStates::DeviceStates(Launcher& launcher, const StateShape& shape, int slots)
    : launcher_(launcher),
      shape_(shape),
      slots_(slots),
      memory_(launcher.Allocate(slots * shape.BytesPerSlot())) {
  CheckStates(shape);
}

int DeviceStates::Checked(int slot) const {
  CHECK(slot >= 0 && slot < slots_, "slot {} of {}", slot, slots_);
  return slot;
}

void DeviceStates::Poison(int slot) {
  std::array<float, 16> nans{};  // Which divide FloatsPerHead.
  nans.fill(std::numeric_limits<float>::quiet_NaN());
  auto* const first =
      reinterpret_cast<float*>(memory_.get() + Checked(slot) * shape_.BytesPerSlot());
  const auto rows = static_cast<int>(shape_.BytesPerSlot() / sizeof nans);
  CopyRows(launcher_, {const_cast<float*>(launcher_.Stage(nans)), rows, Count(nans), 0}, {},
           {first, rows, Count(nans), Count(nans)}, {});
}

void DeviceStates::DeltaNet(const Context& context, const DeltaNetInput& input,
                            std::span<const StateSpan> sequences, const DeltaNetSpec& spec,
                            std::optional<Matrix> out) {
  CheckDeltaNet(input, sequences, spec, shape_, out);
  const std::int64_t layer_floats = std::int64_t{shape_.value_heads} * shape_.FloatsPerHead();
  const DeltaArgs args{
      .key_heads = shape_.key_heads,
      .value_heads = shape_.value_heads,
      .key_dim = shape_.key_dim,
      .value_dim = shape_.value_dim,
      .conv_width = shape_.conv_width,
      .states = reinterpret_cast<float*>(memory_.get()) + spec.layer * layer_floats,
      .slot_floats = shape_.layers * layer_floats,
      .qkv = ViewOf(input.qkv),
      .a = ViewOf(input.a),
      .b = ViewOf(input.b),
      .out = ViewOf(out.value_or(Matrix{})),
      .conv = spec.conv.data.get(),
      .a_log = spec.a_log.data.get(),
      .dt_bias = spec.dt_bias.data.get()};

  // A span that outlasts a wave rests in its slot, which loses nothing. Its drafts cannot rest.
  const int wave_rows = context.WaveRows(input.qkv.rows, std::int64_t{4} * PreparedWidth(shape_));
  ClearWave();
  for (const StateSpan& span : sequences) {
    int begin = 0;
    while (true) {
      const int end = begin + std::max(wave_rows - Count(run_of_row_), 0);
      if (end >= span.rows - span.drafts && end > begin) break;
      if (end > begin) AddRun(span, begin, end);
      RunWave(context.workspace, args);
      begin = end;
    }
    AddRun(span, begin, span.rows);
  }
  RunWave(context.workspace, args);
}

void DeviceStates::AddRun(const StateSpan& span, int begin, int end) {
  StateRun run{.first_row = span.first_row + begin,
               .first_prepared = Count(run_of_row_),
               .rows = end - begin,
               .kept_rows = std::min(end, span.rows - span.drafts) - begin,
               .from = begin > 0   ? span.slot
                       : span.from ? Checked(*span.from)
                                   : -1,
               .slot = Checked(span.slot),
               .first_snapshot = Count(snapshots_)};
  for (const Snapshot& snapshot : span.snapshots) {
    if (snapshot.rows <= begin || snapshot.rows > end) continue;
    snapshots_.push_back({snapshot.rows - begin, Checked(snapshot.slot)});
    ++run.snapshots;
  }
  run_of_row_.insert(run_of_row_.end(), run.rows, Count(runs_));
  runs_.push_back(run);
}

void DeviceStates::ClearWave() {
  runs_.clear();
  snapshots_.clear();
  run_of_row_.clear();
}

void DeviceStates::RunWave(Workspace& workspace, DeltaArgs args) {
  if (runs_.empty()) return;
  args.runs = launcher_.Stage(runs_);
  args.run_count = Count(runs_);
  args.snapshots = launcher_.Stage(snapshots_);
  args.run_of_row = launcher_.Stage(run_of_row_);
  args.rows = Count(run_of_row_);
  ClearWave();
  workspace.Divide([&](Workspace& space) {
    args.prepared = ViewOf(space.Take(args.rows, PreparedWidth(shape_)));
  });

  const int parts = 2 * args.key_heads + args.value_heads;
  const int runs = Padded(args.run_count);
  launcher_.Add(kPrepareDelta,
                {{Padded(args.rows), CeilDiv(parts, kPrepareWarps)}, {kWarp, kPrepareWarps}}, args);
  launcher_.Add(
      kAdvanceDelta,
      {{runs, args.value_heads, CeilDiv(args.value_dim, kWarp)}, {kWarp}, args.advance_bytes()},
      args);
  launcher_.Add(
      kSaveHistory,
      {{runs, CeilDiv(args.channels(), kRowThreads)}, {std::min(args.channels(), kRowThreads)}},
      args);
}

}  // namespace lockstep::cuda
