#include "draft/ngram_drafter.h"

namespace lockstep {

Draft NgramDrafter::Propose(const DraftQuery& query) {
  const std::span<const TokenId> tokens = query.tokens;
  const int length = Count(tokens);
  int best = shortest_match_ - 1;
  int source = 0;  // Where the best match ends.
  for (int end = length - 1; end > best && best < longest_match_; --end) {
    const int match = CommonSuffix(tokens.first(end), tokens, longest_match_);
    if (match > best) {
      best = match;
      source = end;
    }
  }
  if (source == 0) return {};

  // A copy that reaches the end of the text goes on with its own output, as a loop would.
  Draft draft{.evidence = best};
  draft.tokens.reserve(query.limit);
  for (int i = 0; i < query.limit; ++i)
    draft.tokens.push_back(tokens[source + i % (length - source)]);
  return draft;
}

}  // namespace lockstep
