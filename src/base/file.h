#pragma once

#include <filesystem>
#include <string>

namespace lockstep {

// The whole file, less a byte-order mark. One that the mark shows to be UTF-16 or UTF-32 is
// converted to UTF-8. Throws a ConfigError that names the file if it cannot be read.
std::string ReadTextFile(const std::filesystem::path& path);

}  // namespace lockstep
