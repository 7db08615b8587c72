#include "draft/ngram_drafter.h"

#include <algorithm>

namespace lockstep {

std::vector<Draft> NgramDrafter::Propose(std::span<const DraftQuery> queries) {
  std::vector<Draft> drafts;
  drafts.reserve(queries.size());
  for (const DraftQuery& query : queries) drafts.push_back(Lookup(query.tokens, query.limit));
  return drafts;
}

Draft NgramDrafter::Lookup(std::span<const TokenId> tokens, int limit) const {
  const int length = Count(tokens);
  int best = shortest_match_ - 1;
  int source = 0;  // Where the best match ends.
  for (int end = length - 1; end > best && best < longest_match_; --end) {
    const int most = std::min(end, longest_match_);
    int match = 0;
    while (match < most && tokens[end - 1 - match] == tokens[length - 1 - match]) ++match;
    if (match > best) {
      best = match;
      source = end;
    }
  }
  if (source == 0) return {};

  // A copy that reaches the end of the text goes on with its own output, as a loop would.
  Draft draft{.evidence = best};
  draft.tokens.reserve(limit);
  for (int i = 0; i < limit; ++i) draft.tokens.push_back(tokens[source + i % (length - source)]);
  return draft;
}

}  // namespace lockstep
