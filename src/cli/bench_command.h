#pragma once

#include <string>
#include <vector>

namespace lockstep {

// `lockstep bench`. Returns the exit status: 0, 1 if a request failed, or 130 if it was
// interrupted. Throws Error if it cannot start.
int RunBench(const std::vector<std::string>& arguments);

}  // namespace lockstep
