#pragma once

#include <span>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// The API's `repetition_detection`: a reply ends once its last tokens are one pattern, `min_count`
// times in a row.
struct RepetitionOptions {
  // Each token of a reply costs one comparison for each size of pattern.
  static constexpr int kLargestPattern = 4096;

  int max_pattern_size = 0;  // Zero detects nothing.
  int min_pattern_size = 0;  // Zero counts as one.
  int min_count = 0;
};

// Throws a RequestError for the first option that is out of range.
void Validate(const RepetitionOptions& options);

// Watches one reply's output for repetition.
class RepetitionDetector {
 public:
  // `options` are valid.
  explicit RepetitionDetector(const RepetitionOptions& options) : options_(options) {}

  // Returns whether `output` ends in a repetition. It has one more token than at the last call.
  bool Advance(std::span<const TokenId> output);

 private:
  RepetitionOptions options_;
  // Entry i is the number of last tokens that each equal the token i + 1 places before them.
  std::vector<int> matches_;
};

}  // namespace lockstep
