#pragma once

#include <vector>

#include "cli/check/findings.h"
#include "cli/check/prompts.h"
#include "engine/engine_options.h"
#include "executor/executor.h"
#include "text/vocabulary.h"

namespace lockstep::check {

// Runs the cases plainly, and then as `options` say: alone, `concurrency` at a time, and with the
// length of drafts pinned. If there is a neural drafter, it also times them without that. Logs its
// progress. No other engine may be using the executor.
Findings RunComparison(Executor& executor, const Vocabulary& vocabulary,
                       const EngineOptions& options, const std::vector<Case>& cases,
                       int concurrency);

}  // namespace lockstep::check
