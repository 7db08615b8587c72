#pragma once

#include "cli/parsing/flag_set.h"
#include "server/serve.h"

namespace lockstep {

// Prints the flags that were parsed, and then the plan, for which it fetches configs but no
// weights, and takes no port. Throws the ConfigError of a start that could not succeed.
void DryRun(const FlagSet& flags, const ServeOptions& options);

}  // namespace lockstep
