#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/serve.h"

namespace lockstep {

// Reads the arguments of `lockstep serve`, and the environment. Returns nothing if they asked for
// the help, which it prints. Throws ConfigError.
std::optional<ServeOptions> ParseServeFlags(const std::vector<std::string>& arguments);

}  // namespace lockstep
