#pragma once

#include <charconv>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/error.h"
#include "base/json_fwd.h"

// The values that flags take. The Read functions throw Error.
namespace lockstep {

using Text = const std::string&;

template <typename Number>
std::optional<Number> ParseNumber(std::string_view text) {
  Number number{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

inline int ReadInt(std::string_view text, int least, int most = std::numeric_limits<int>::max()) {
  const auto number = ParseNumber<int>(text);
  if (number && *number >= least && *number <= most) return *number;
  throw Error("\"{}\" is not a whole number from {} to {}.", text, least, most);
}

inline Seconds ReadSeconds(std::string_view text, double least) {
  const auto seconds = ParseNumber<double>(text);
  if (seconds && *seconds >= least && *seconds <= 1e6) return Seconds(*seconds);
  throw Error("\"{}\" is not a number of seconds from {} to 1000000.", text, least);
}

inline double ReadShare(std::string_view text) {
  const auto share = ParseNumber<double>(text);
  if (share > 0.0 && share <= 1.0) return *share;
  throw Error("\"{}\" is not a number above 0 and at most 1.", text);
}

template <typename Value>
Value ReadChoice(Text text, std::initializer_list<std::pair<std::string_view, Value>> choices) {
  std::string names;
  for (const auto& [name, value] : choices) {
    if (name == text) return value;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", name);
  }
  throw Error("\"{}\" is not supported. Choose from {}.", text, names);
}

void RequireOneOf(Text text, const std::vector<std::string_view>& choices);

// With a suffix, if any: see ParseSize.
std::int64_t ReadSize(Text text, std::int64_t most);
int ReadTokenCount(Text text);

// The items between commas, without the blanks around them. Empty ones are left out.
std::vector<std::string> ReadCommaList(Text text);

std::shared_ptr<const Json> ReadObject(Text text);

// An environment variable that is 0, 1, true or false. Throws ConfigError.
bool ReadSwitchVariable(const char* name, bool unset);
// Likewise, one that is a whole number above 0.
int ReadCountVariable(const char* name, int unset);

// Refuses an empty value, which most likely came from an unset variable: an empty key must not
// leave the server open.
std::vector<std::string> ReadNames(const std::vector<std::string>& values);

}  // namespace lockstep
