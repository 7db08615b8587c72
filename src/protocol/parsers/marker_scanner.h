#pragma once

#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace lockstep {

// Tells markers from text, and holds back only what may be the start of a marker.
class MarkerScanner {
 public:
  // At most one of the two is not empty.
  struct Found {
    std::string text;
    std::string_view marker;
  };

  // An empty entry of `markers` matches nothing. The others have at least two bytes, none is the
  // start of another, and a byte that begins one of them occurs later in none.
  Found Take(char byte, std::span<const std::string_view> markers) {
    for (const std::string_view marker : markers) {
      if (marker.starts_with(byte)) return {.text = std::exchange(pending_, std::string(1, byte))};
    }
    pending_ += byte;
    for (const std::string_view marker : markers) {
      if (!marker.starts_with(pending_)) continue;
      if (marker.size() > pending_.size()) return {};
      pending_.clear();
      return {.marker = marker};
    }
    return {.text = Release()};
  }

  Found Take(char byte, std::initializer_list<std::string_view> markers) {
    return Take(byte, std::span(markers.begin(), markers.size()));
  }

  std::string Release() { return std::exchange(pending_, {}); }

 private:
  std::string pending_;
};

}  // namespace lockstep
