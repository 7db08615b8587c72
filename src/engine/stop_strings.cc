#include "engine/stop_strings.h"

#include <algorithm>
#include <utility>

namespace lockstep {

void StopStrings::Pattern::Advance(char byte) {
  while (matched > 0 && (matched == text.size() || text[matched] != byte)) {
    matched = fallback[matched];
  }
  if (text[matched] == byte) ++matched;
}

StopStrings::StopStrings(std::span<const std::string> stops, bool include_stop)
    : include_stop_(include_stop) {
  for (const std::string& stop : stops) {
    Pattern pattern{.text = stop, .fallback = {0, 0}};
    pattern.fallback.reserve(stop.size() + 1);
    for (const char byte : std::string_view(stop).substr(1)) {
      pattern.Advance(byte);
      pattern.fallback.push_back(static_cast<std::uint16_t>(pattern.matched));
    }
    pattern.matched = 0;
    patterns_.push_back(std::move(pattern));
  }
}

std::optional<std::string> StopStrings::Append(std::string_view piece, bool armed,
                                               std::string& released) {
  for (const char byte : piece) {
    held_ += byte;
    for (Pattern& pattern : patterns_) {
      pattern.Advance(byte);
      if (!armed || pattern.matched < pattern.text.size()) continue;
      if (!include_stop_) held_.resize(held_.size() - pattern.matched);
      Finish(released);
      return pattern.text;
    }
  }

  std::size_t doubtful = 0;
  if (!include_stop_) {
    for (const Pattern& pattern : patterns_) doubtful = std::max(doubtful, pattern.matched);
  }
  released.append(held_, 0, held_.size() - doubtful);
  held_.erase(0, held_.size() - doubtful);
  return std::nullopt;
}

void StopStrings::Finish(std::string& released) { released += std::exchange(held_, {}); }

}  // namespace lockstep
