#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"

namespace lockstep {

struct BlockTimes {
  std::vector<Seconds> lifetimes;   // From a cached block's allocation to its eviction.
  std::vector<Seconds> idle_times;  // From its last use to its eviction.
  std::vector<Seconds> reuse_gaps;  // Between two uses of a block.
};

// Measures how long a sample of the KV blocks stays cached, which shows whether the cache is large
// enough. A block is used when a request allocates it or finds it as a prefix. Only the constructor
// and Take allocate, so the cache may call the rest half way through a change. Engine thread only.
class BlockAges {
 public:
  // Follows the `share` of all allocations, which is above 0 and at most 1.
  BlockAges(int blocks, double share);

  void Allocate(BlockId block);
  void Reuse(BlockId block);
  void Evict(BlockId block);

  // What was measured since the last call. Each list has a bound, and later times are dropped.
  BlockTimes Take();

 private:
  struct Age {
    Seconds allocated{};
    Seconds used{};
  };

  const double share_;
  double credit_ = 0;  // Each allocation earns `share_`, and a sample costs 1.
  std::vector<std::optional<Age>> ages_;
  BlockTimes times_;
};

}  // namespace lockstep
