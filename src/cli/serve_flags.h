#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/parsing/flag_set.h"
#include "server/serve.h"

namespace lockstep {

// Adds the flags of `lockstep serve` to any that a command has of its own. Parsing them, and the
// environment, then fills `options`.
void AddServeFlags(FlagSet& flags, ServeOptions& options);

// Adds those flags and parses; `flags` is spent then. Returns nothing if the arguments asked for
// the help, which it prints. Throws ConfigErrors.
std::optional<ServeOptions> ParseServeFlags(FlagSet& flags,
                                            const std::vector<std::string>& arguments);

}  // namespace lockstep
