#pragma once

#include <string>
#include <vector>

#include "cli/check/findings.h"
#include "cli/check/prompts.h"
#include "engine/engine_options.h"
#include "executor/executor.h"
#include "text/vocabulary.h"

namespace lockstep::check {

// One way of speculating, timed against plain decoding.
struct Trial {
  PassResult pass;
  std::vector<double> speed_ups;  // Of each pair.
  std::vector<Difference> differences;
};

// Runs the cases `concurrency` at a time, plainly and as `options` say, with nothing in the cache.
// A wave is timed from its first token to its last. No other engine may be using the executor.
Trial RunTrial(const std::string& name, Executor& executor, const Vocabulary& vocabulary,
               const EngineOptions& options, const std::vector<Case>& cases, int concurrency);

}  // namespace lockstep::check
