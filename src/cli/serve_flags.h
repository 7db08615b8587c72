#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"
#include "server/serve.h"

namespace lockstep {

// Adds the flags of `lockstep serve` to any that a command has of its own, and reads the arguments
// and the environment; `flags` is spent then. Returns nothing if they asked for the help, which it
// prints. Throws ConfigError.
std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments);

}  // namespace lockstep
