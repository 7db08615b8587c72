#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"

// How the caches' bookkeeping names the executor's memory, and what it asks to have done with it.
namespace lockstep {

// Position p lives in slot p % block_size of table[p / block_size].
using BlockTable = std::vector<BlockId>;

// An entry of a sequence's block tables has been set.
struct BlockChange {
  int group = 0;
  int index = 0;
  BlockId block{};
};

// Stands in a table for a block that has left the sliding window.
inline constexpr BlockId kNoBlock{-1};

// A block's slots from `first_slot` on.
struct BlockTail {
  BlockId block{};
  int first_slot = 0;
  int group = 0;  // The group of layers that keeps the earlier slots, if there are any.
};

enum class StateId : std::int32_t {};  // Room for the state of every recurrent layer.

// Keep a copy of the recurrent state as it is after `rows` of the rows at hand.
struct StateSave {
  int rows = 0;
  StateId to{};
};

// How a span of tokens uses recurrent state. It starts from zero at position 0, else from
// `snapshot` if that is set, else from `slot`. It leaves in `slot` the state before its first
// draft, since recurrent state cannot be truncated.
struct StateUse {
  StateId slot{};
  std::optional<StateId> snapshot;
  std::vector<StateSave> saves;  // Ascending, and none past the first draft.
};

// Advance `slot` through the first `rows` drafts of the span that used it last.
struct StateReplay {
  StateId slot{};
  int rows = 0;
  std::vector<StateSave> saves;  // Ascending.
};

}  // namespace lockstep
