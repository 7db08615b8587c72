#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace lockstep::hub {

// The files that an index of weights names, each safe to use in a path. Throws ConfigError.
std::set<std::string> ReadShardNames(const std::filesystem::path& index);

}  // namespace lockstep::hub
