#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// Returns the name of the flag that was meant, or nothing to have it left out with its values.
using ResolveName = std::function<std::optional<std::string>(const std::string& typed)>;

struct NormalArguments {
  std::vector<std::string> arguments;
  std::vector<std::string> repeated;  // The flags that were given more than once.
  std::vector<std::string> problems;  // Why dotted keys were left out.
};

// Rewrites vLLM's spellings of flags into one: long names, with dashes for underscores, and with
// dotted keys (`--flag.key value`) gathered into one JSON value, which goes last and so replaces
// any other. Throws ConfigError if the arguments come from a script with Windows line ends.
NormalArguments NormalizeArguments(const std::vector<std::string>& given,
                                   const ResolveName& resolve);

// A whole number with an optional suffix: k, m, g or t for powers of 1000, which allow decimals,
// and K, M, G or T for powers of 1024. Nothing if `text` is not one, or is too large.
std::optional<std::int64_t> ParseSize(std::string_view text);

}  // namespace lockstep
