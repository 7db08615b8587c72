#pragma once

#include <filesystem>
#include <set>
#include <string>

namespace lockstep::hub {

// The files that a model.safetensors.index.json names, each safe to use in a path. Throws
// ConfigError.
std::set<std::string> ReadShardNames(const std::filesystem::path& index);

}  // namespace lockstep::hub
