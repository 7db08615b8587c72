#pragma once

#include <string>
#include <vector>

#include "cli/flag_set.h"

namespace lockstep {

// Sets the `values` of each flag that the normalised `arguments` give. Throws ConfigError.
void MatchArguments(const std::string& command, std::vector<std::string> arguments,
                    std::vector<FlagSet::Flag>& flags);

}  // namespace lockstep
