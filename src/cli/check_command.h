#pragma once

#include <string>
#include <vector>

namespace lockstep {

inline constexpr int kRepliesDiffer = 1;
inline constexpr int kCannotCheck = 2;

// `lockstep check`. Returns the exit status: zero or kRepliesDiffer. Throws ConfigError.
int RunCheck(const std::vector<std::string>& arguments);

}  // namespace lockstep
