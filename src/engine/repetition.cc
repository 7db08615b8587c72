#include "engine/repetition.h"

#include <algorithm>
#include <cstdint>

#include "base/error.h"

namespace lockstep {

void Validate(const RepetitionOptions& options) {
  const auto [largest, smallest, count] = options;
  if (smallest < 0 || smallest > largest || largest > RepetitionOptions::kLargestPattern) {
    throw RequestError("repetition_detection",
                       "repetition_detection needs 0 <= min_pattern_size <= max_pattern_size <= "
                       "{}, got {} and {}.",
                       RepetitionOptions::kLargestPattern, smallest, largest);
  }
  if (largest > 0 && count < 2) {
    throw RequestError("repetition_detection",
                       "repetition_detection needs a min_count of at least 2, got {}.", count);
  }
}

bool RepetitionDetector::Advance(std::span<const TokenId> output) {
  const int last = Count(output) - 1;
  matches_.resize(std::min(options_.max_pattern_size, last));
  bool repeats = false;
  for (int size = std::max(options_.min_pattern_size, 1); size <= Count(matches_); ++size) {
    int& matches = matches_[size - 1];
    matches = output[last] == output[last - size] ? matches + 1 : 0;
    repeats = repeats || matches >= std::int64_t{size} * (options_.min_count - 1);
  }
  return repeats;
}

}  // namespace lockstep
