#pragma once

#include <functional>
#include <vector>

#include "cli/check/prompts.h"
#include "cli/check/tuning.h"
#include "cli/parsing/flag_set.h"
#include "service/service.h"

namespace lockstep {

// The heading of the flags that `check` has beyond those of `serve`.
inline constexpr const char* kCheckFlags = "Check";

using CaseMaker = std::function<std::vector<check::Case>(const Service&)>;

// Loads the model once for each drafter that is to be had, and times it. `options` came from
// `flags`. Throws ConfigError if the model cannot be loaded, or a drafter that those name.
check::Tuning TryDrafters(const ServiceOptions& options, const FlagSet& flags,
                          const CaseMaker& make_cases, int concurrency);

}  // namespace lockstep
