#pragma once

#include <span>
#include <vector>

#include "base/ids.h"

namespace lockstep {

// Finds where a request's text has had the same three tokens before, by hash chains as in zlib.
// With it, a lookup's time does not grow with the context. It takes at most 16 bytes for each
// token.
class TrigramIndex {
 public:
  static constexpr int kTokens = 3;
  // How far back a lookup scans for what is too short for the index.
  static constexpr int kRecentTokens = 4096;

  // Brings the index up to date with `tokens`, which begin with those that it has seen.
  void Extend(std::span<const TokenId> tokens);

  // Returns the greatest length below `end` at which the text may end in the same trigram as it
  // does at length `end`, or zero. Hashes collide, so the caller compares the tokens.
  int Previous(int end) const { return previous_[end]; }

 private:
  std::vector<int> previous_;  // By the length of a prefix.
  std::vector<int> latest_;    // By hash. Its size is a power of two.
};

// Returns the greatest length below `end` at which the text ends in its own last token, or zero if
// there is none within TrigramIndex::kRecentTokens of the text's end.
int PreviousUnigram(std::span<const TokenId> tokens, int end);

}  // namespace lockstep
