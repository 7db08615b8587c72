#pragma once

#include <optional>
#include <vector>

#include "cache/cache_layout.h"
#include "engine/engine_options.h"
#include "engine/request.h"
#include "executor/executor.h"
#include "harness/dice.h"

namespace lockstep::test {

// A server's configuration, at random: every pool and budget can be tiny.
struct Scenario {
  int max_model_len = 0;
  CacheLayout cache;
  EngineOptions engine;
  std::optional<DrafterInfo> drafter;
  int fault_odds = 0;  // One step in this many fails for no request's fault. Zero for none.
  int death_odds = 0;  // Likewise, of the executor losing all its memory.
  int speed = 1;  // Divides the time of a step. The engine overlaps more of its work on short ones.
};

Scenario RandomScenario(Dice& dice);

// A valid request for the HashExecutor with any mix of options. Its prompt often starts like one of
// `texts`, and seldom holds a token that makes it fail.
Request RandomRequest(Dice& dice, const Scenario& scenario,
                      const std::vector<std::vector<TokenId>>& texts);

// Likewise, a chunk of a resumable request. It is mostly short, so that several fit.
Request RandomChunk(Dice& dice, const Scenario& scenario,
                    const std::vector<std::vector<TokenId>>& texts);

}  // namespace lockstep::test
