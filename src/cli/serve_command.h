#pragma once

#include <string>
#include <vector>

namespace lockstep {

// `lockstep serve`. Throws ConfigError.
void RunServe(const std::vector<std::string>& arguments);

}  // namespace lockstep
