#pragma once

#include <span>
#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"

namespace lockstep {

// Sets the `values` of each flag that `arguments` give, which NormalizeArguments has rewritten. Of
// a repeated flag, the last holds. Returns what it could not match, as sentences without full
// stops.
//
// A flag's first value is whatever follows it. A flag that takes several goes on up to the next
// flag or "--", and reads "[a,b]" as two values. Any other word is the positional argument.
[[nodiscard]] std::vector<std::string> MatchArguments(std::span<const std::string> arguments,
                                                      std::vector<FlagSet::Flag>& flags);

}  // namespace lockstep
