#pragma once

#include <optional>
#include <span>

// How any recurrence is told which rows to run, and which slots of state to read and write.
namespace lockstep {

// Asks for a copy in `slot` of the state as it is after `rows` of a span's rows.
struct Snapshot {
  int rows = 0;
  int slot = 0;
};

// Consecutive tokens of one sequence. If one span of a call writes a slot, no other may use it.
struct StateSpan {
  int first_row = 0;  // Its first row in the matrices. Rows outside every span are not touched.
  int rows = 0;
  int drafts = 0;           // So many of the last rows are computed, but change no slot.
  std::optional<int> from;  // The slot to start from, usually `slot`. If unset, the state is zero.
  int slot = 0;             // Receives the state before the first draft.
  std::span<const Snapshot> snapshots;  // They ascend from 1, and none is past the first draft.
};

}  // namespace lockstep
