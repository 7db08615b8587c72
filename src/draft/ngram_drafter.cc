#include "draft/ngram_drafter.h"

#include <algorithm>
#include <utility>

#include "draft/trigram_index.h"

namespace lockstep {

Draft NgramDrafter::Propose(const DraftQuery& query) {
  const std::span<const TokenId> tokens = query.tokens;
  const int length = Count(tokens);
  int best = shortest_match_ - 1;
  int source = 0;  // Where the best match ends.
  const auto consider = [&](int end) {
    const int match = CommonSuffix(tokens.first(end), tokens, longest_match_);
    if (match > best) {
      best = match;
      source = end;
    }
  };

  constexpr int kMostMatches = 256;
  int end = query.index->Previous(length);
  for (int seen = 0; end > 0 && seen < kMostMatches && best < longest_match_; ++seen) {
    consider(end);
    end = query.index->Previous(end);
  }

  // The index finds a match of fewer tokens only as part of a longer one, and perhaps not the
  // latest.
  constexpr int kLongestShortMatch = TrigramIndex::kTokens - 1;
  if (best <= kLongestShortMatch) {
    if (source > 0) --best;  // A recent match of the same length replaces it.
    const int indexed = std::exchange(source, 0);
    const int enough = std::min(longest_match_, kLongestShortMatch);
    for (end = length; best < enough;) {
      end = PreviousUnigram(tokens, end);
      if (end == 0) break;
      consider(end);
    }
    if (source == 0 && indexed > 0) consider(indexed);
  }
  if (source == 0) return {};

  // A copy that reaches the end of the text goes on with its own output, as a loop would.
  Draft draft{.evidence = best};
  draft.tokens.reserve(query.limit);
  while (Count(draft.tokens) < query.limit) {
    const auto copy =
        tokens.subspan(source, std::min(length - source, query.limit - Count(draft.tokens)));
    draft.tokens.insert(draft.tokens.end(), copy.begin(), copy.end());
  }
  return draft;
}

}  // namespace lockstep
