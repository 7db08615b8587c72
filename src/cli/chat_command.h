#pragma once

#include <string>
#include <vector>

namespace lockstep {

// `lockstep chat`. Returns the exit status: 0, or 1 if a message got no whole reply through the
// server's fault. Throws Error if it cannot start.
int RunChat(const std::vector<std::string>& arguments);

}  // namespace lockstep
