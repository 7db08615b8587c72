#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// A key of a --config file. Its flag decides which reading of the value applies.
struct ConfigEntry {
  std::string name;    // As a flag: "--max-model-len".
  std::string origin;  // "serve.yaml, line 3".
  bool unset = false;  // The value is null.
  std::string text;    // A single value as it was written; a list or a mapping as JSON.
  std::optional<bool> truth;
  std::optional<std::vector<std::string>> items;  // Of a list, each like `text`.
};

// Reads a YAML mapping from flags' names to their values, in its order. Keys with dots are gathered
// as on the command line. Throws a ConfigError with the file and the line.
std::vector<ConfigEntry> ReadConfigFile(const std::filesystem::path& path);

}  // namespace lockstep
