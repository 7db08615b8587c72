#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "base/json_fwd.h"

namespace lockstep {

inline constexpr int kMaxJsonDepth = 128;

// Parses in time linear in the text, however many keys an object has; of a repeated key the last
// value holds. Throws Error on bad syntax, bad UTF-8 or nesting beyond kMaxJsonDepth.
Json ParseJson(std::string_view text);

// Throws a ConfigError that names the file.
Json ReadJsonFile(const std::filesystem::path& path);

// Compact text. Bytes that are not UTF-8 become U+FFFD.
std::string DumpJson(const Json& value);

}  // namespace lockstep
