#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

// Finds stop strings in text that arrives in pieces, in time linear in the text (Knuth, Morris and
// Pratt), and holds back only what may still turn out to be part of one.
class StopStrings {
 public:
  static constexpr std::size_t kMaxBytes = UINT16_MAX;

  // Each of `stops` has 1 to kMaxBytes bytes. With `include_stop`, a match is released along with
  // the text.
  StopStrings(std::span<const std::string> stops, bool include_stop);

  // Appends to `released` the text that is now certain. If `armed` and a stop string ends inside
  // `piece`, returns the one that ends first, of equals the first in the list; the text ends there.
  std::optional<std::string> Append(std::string_view piece, bool armed, std::string& released);

  // Releases what was held back, when the text ends for another reason.
  void Finish(std::string& released);

 private:
  struct Pattern {
    std::string text;
    // For each length: of the longest proper suffix of that prefix which is a prefix too.
    std::vector<std::uint16_t> fallback;
    std::size_t matched = 0;

    void Advance(char byte);
  };

  std::vector<Pattern> patterns_;
  bool include_stop_;
  std::string held_;
};

}  // namespace lockstep
