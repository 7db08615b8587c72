#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// An input that is not text, such as an image. In the prompt it occupies placeholder tokens, which
// are the same for every input of its size, so only the digest tells two of them apart.
struct MediaItem {
  int first = 0;  // The position of its first placeholder.
  int length = 0;
  std::array<std::uint8_t, 32> digest{};  // SHA-256 of its content and of how it was processed.

  bool operator==(const MediaItem&) const = default;
};

// What a model continues.
struct Prompt {
  std::vector<TokenId> tokens;
  std::vector<MediaItem> media;  // In order of position, within `tokens`, and not overlapping.
};

}  // namespace lockstep
