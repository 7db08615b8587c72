#pragma once

#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"
#include "server/serve.h"

namespace lockstep {

// Prints what the parsed `flags` became, and the plan of the memory. Takes no port and loads no
// weights. If the flags had `problems`, it prints nothing, and only looks for more. Throws
// ConfigErrors with all of them.
void DryRun(const FlagSet& flags, const ServeOptions& options,
            const std::vector<std::string>& problems);

}  // namespace lockstep
