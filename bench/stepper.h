#pragma once

#include <utility>
#include <vector>

#include "base/check.h"
#include "cache/cache_manager.h"
#include "executor/executor.h"
#include "executor/step.h"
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

  // Seconds for a step that asks for nothing.
  double Idle() { return Time({}); }

 private:
  double Run(int start, int rows, int drafts) {
    const int end = start + rows - drafts;
    return Time({.release_all = true,
                 .admitted = {{.tokens = RandomTokens(end),
                               .prompt_length = end,
                               .options = {.sampling = {.temperature = 0}},
                               .tables = sequence_.tables()}},
                 .spans = {{.start = start,
                            .committed_rows = rows - drafts,
                            .first_sampled = end - 1,
                            .draft = RandomTokens(drafts),
                            .state = cache_.UseState(sequence_, start)}}});
  }

  double Time(Step step) {
    const Seconds began = SteadyNow();
    executor_->Submit(std::move(step));
    executor_->Collect();
    return (SteadyNow() - began).count();
  }

  std::vector<TokenId> RandomTokens(int count) {
    std::vector<TokenId> tokens(count);
    for (TokenId& token : tokens)
      token = TokenId{dice_.Between(0, executor_->info().vocab_size - 1)};
    return tokens;
  }

  Executor* executor_;
  CacheManager cache_;
  SequenceCache sequence_;
  test::Dice dice_{1};
};

}  // namespace lockstep::bench
