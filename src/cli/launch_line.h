#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"

namespace lockstep {

// Writes `lockstep serve` for a shell, with those flags of the parsed command line that `keep`
// accepts, and then `extra`. A secret is replaced by a placeholder.
std::string WriteLaunchLine(const FlagSet& flags,
                            const std::function<bool(const FlagSet::Flag&)>& keep,
                            const std::vector<std::string>& extra);

}  // namespace lockstep
