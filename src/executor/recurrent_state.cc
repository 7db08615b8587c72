#include "executor/recurrent_state.h"

#include <algorithm>

#include "base/check.h"
#include "executor/logged_drafts.h"

namespace lockstep {
namespace {

int LogRows(int max_batch_tokens) { return std::min(max_batch_tokens, kMostLoggedDrafts); }

}  // namespace

RecurrentState::RecurrentState(Ops& ops, const StateSize& size, int slots, int max_batch_tokens)
    : ops_(ops),
      pool_(ops, size, slots),
      log_buffer_(ops.Allocate(LogFloats(size, max_batch_tokens))),
      log_(Scratch(log_buffer_.get(), LogFloats(size, max_batch_tokens))
               .Take(LogRows(max_batch_tokens), size.log_floats)) {}

std::int64_t RecurrentState::LogFloats(const StateSize& size, int max_batch_tokens) {
  return LogRows(max_batch_tokens) * Scratch::Width(size.log_floats);
}

void RecurrentState::Describe(std::span<const BatchEntry> entries, ModelInput& input) {
  input.states.clear();
  input.drafts.clear();
  logged_.clear();
  snapshots_.clear();
  int first_row = 0;
  for (const BatchEntry& entry : entries) {
    const int rows = Count(entry.tokens);
    CHECK(entry.state.has_value(), "an entry has no recurrent state");
    CHECK(entry.drafts >= 0 && entry.drafts < rows, "{} of {} rows are drafts", entry.drafts, rows);
    const StateUse& use = *entry.state;
    StateSpan span{.first_row = first_row,
                   .rows = rows,
                   .drafts = entry.drafts,
                   .slot = ToIndex(use.slot),
                   .snapshots = KeepSnapshots(use.saves)};
    if (entry.start > 0) span.from = ToIndex(use.snapshot.value_or(use.slot));
    input.states.push_back(span);

    if (entry.drafts > 0) logged_[use.slot] = {Count(input.drafts), entry.drafts};
    for (int row = rows - entry.drafts; row < rows; ++row) input.drafts.push_back(first_row + row);
    first_row += rows;
  }
  CHECK(Count(input.drafts) <= log_.rows, "{} drafts for a log of {}", input.drafts.size(),
        log_.rows);
}

void RecurrentState::Lend(ModelMemory& memory) const {
  memory.states = &pool_;
  memory.draft_log = log_;
}

void RecurrentState::Replay(const Model& model, std::span<const StateReplay> replays) {
  snapshots_.clear();
  std::vector<StateSpan> spans;
  spans.reserve(replays.size());
  for (const StateReplay& replay : replays) {
    const LoggedDrafts logged = logged_[replay.slot];
    CHECK(replay.rows > 0 && replay.rows <= logged.rows, "a replay of {} of {} drafts", replay.rows,
          logged.rows);
    spans.push_back({.first_row = logged.first_row,
                     .rows = replay.rows,
                     .from = ToIndex(replay.slot),
                     .slot = ToIndex(replay.slot),
                     .snapshots = KeepSnapshots(replay.saves)});
  }
  ReplayDrafts(ops_, model, spans, {.states = &pool_, .draft_log = log_});
}

std::span<const Snapshot> RecurrentState::KeepSnapshots(std::span<const StateSave> saves) {
  std::vector<Snapshot>& snapshots = snapshots_.emplace_back();
  for (const StateSave& save : saves) snapshots.push_back({save.rows, ToIndex(save.to)});
  return snapshots;
}

}  // namespace lockstep
