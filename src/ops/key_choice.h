#pragma once

namespace lockstep {

// Which keys a row sees if an indexer chooses them. The positions from `first_position` on form
// groups of `pool`. A row sees the best `top_k` of the groups that are complete at its position,
// and then the positions after the last complete group.
//
// Attention closes the gaps: the keys that a row sees take consecutive *places* from
// `first_position` on, and the recipes take places for positions. So a row that skips nothing has
// the bits of attention without an indexer.
struct KeyChoice {
  int top_k = 0;  // Zero if there is no indexer.
  int pool = 1;
  int first_position = 0;

  bool operator==(const KeyChoice&) const = default;

  // The groups among which the row at `position` chooses.
  constexpr int Candidates(int position) const { return (position + 1 - first_position) / pool; }

  // The number of earlier positions that it does not see.
  constexpr int Skipped(int position) const {
    const int excess = Candidates(position) - top_k;
    return top_k > 0 && excess > 0 ? excess * pool : 0;
  }

  constexpr bool EndsGroup(int position) const {
    return (position + 1 - first_position) % pool == 0;
  }

  constexpr int LastOfGroup(int group) const { return first_position + (group + 1) * pool - 1; }

  // Returns the position of the key at `place`, for a row that chose the groups `chosen`.
  constexpr int PositionAt(int place, int skipped, const float* chosen) const {
    const int index = place - first_position;
    if (skipped == 0 || index >= top_k * pool) return place + skipped;
    return first_position + static_cast<int>(chosen[index / pool]) * pool + index % pool;
  }
};

// Returns where the index key of a block's `slot` lies, so that those of whole groups are
// neighbours. A group's last position holds the group's key. The others keep their own, from which
// the group can be completed again after a rejected draft.
constexpr int IndexSlot(int slot, int pool, int block_size) {
  return slot % pool * (block_size / pool) + slot / pool;
}

}  // namespace lockstep
