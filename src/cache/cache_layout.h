#pragma once

#include <algorithm>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// What a model keeps for each sequence, and how much room there is for it.
struct CacheLayout {
  // A request needs one slot to run in, and one for the snapshot that it starts from.
  static constexpr int kMinStateSlots = 2;

  int block_size = 16;
  int blocks = 0;
  // Attention layers form groups, and a block holds the keys and values of any one group. For
  // each group, this says how many positions a query sees, its own included, or zero for all.
  std::vector<int> windows{0};
  // This is zero if the model has no recurrent layers. Running requests and snapshots share them.
  int state_slots = 0;

  int groups() const { return Count(windows); }

  // The fewest blocks with which a sequence can reach `length`.
  int BlocksFor(int length) const {
    int needed = 0;
    for (const int window : windows) {
      const int all = CeilDiv(length, block_size);
      needed += window == 0 ? all : std::min(all, CeilDiv(window, block_size) + 1);
    }
    return needed;
  }

  // The index of the first block of `group` that the query at `position` reads.
  int FirstVisibleBlock(int group, int position) const {
    return windows[group] == 0 ? 0 : std::max(0, position - windows[group] + 1) / block_size;
  }
};

}  // namespace lockstep
