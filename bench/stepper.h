#pragma once

#include <vector>

#include "base/check.h"
#include "cache/cache_manager.h"
#include "executor/executor.h"
#include "harness/dice.h"
#include "statistics.h"

namespace lockstep::bench {

inline constexpr int kContext = 128;
inline constexpr int kPrefill = 512;

// One sequence of random tokens on an executor.
class Stepper {
 public:
  explicit Stepper(Executor& executor)
      : executor_(&executor), cache_(executor.info().cache, /*prefix_caching=*/false) {
    CHECK(cache_.TryOpen(sequence_, "", {}, kPrefill, kPrefill, 0), "the cache is too small");
    cache_.Grow(sequence_, kPrefill);
  }

  // Seconds for a prompt of `rows` tokens.
  double Prefill(int rows) { return Run(0, rows, 0); }

  // Seconds for a step after kContext tokens that verifies `rows` - 1 drafts.
  double Decode(int rows) { return Run(kContext, rows, rows - 1); }

 private:
  double Run(int start, int rows, int drafts) {
    BatchEntry entry{.start = start,
                     .drafts = drafts,
                     .tables = sequence_.tables(),
                     .state = cache_.UseState(sequence_, start),
                     .first_sampled_row = rows - drafts - 1,
                     .samples = std::vector<SampleSpec>(drafts + 1)};
    for (int row = 0; row < rows; ++row) {
      entry.tokens.push_back(TokenId{dice_.Between(0, executor_->info().vocab_size - 1)});
    }
    const Batch batch{.entries = {entry}};
    return SecondsFor([&] { executor_->Run(batch); });
  }

  Executor* executor_;
  CacheManager cache_;
  SequenceCache sequence_;
  test::Dice dice_{1};
};

}  // namespace lockstep::bench
