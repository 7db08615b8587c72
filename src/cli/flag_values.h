#pragma once

#include <charconv>
#include <limits>
#include <optional>
#include <string_view>

#include "base/clock.h"
#include "base/error.h"

// The numbers that flags take. The Read functions throw Error.
namespace lockstep {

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

}  // namespace lockstep
