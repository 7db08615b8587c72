#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

// The whole file, less a UTF-8 byte-order mark. Throws a ConfigError that names the file if it
// cannot be read or was saved as UTF-16.
std::string ReadTextFile(const std::filesystem::path& path);

}  // namespace lockstep
