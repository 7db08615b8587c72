#include "draft/edit_drafter.h"

#include <algorithm>
#include <cstdlib>

#include "draft/trigram_index.h"

namespace lockstep {
namespace {

constexpr int kLongestTail = 6;  // After that many tokens, an exact match has found its way.
constexpr int kLongestEdit = 2;
constexpr int kShortestAnchor = TrigramIndex::kTokens;
constexpr int kLongestAnchor = 12;
constexpr int kMostAnchors = 64;  // For each place of the edit, so that the time is bounded.

struct Alignment {
  int source = 0;  // Where the copy goes on.
  int tail = 0;    // Tokens that match after the edit.
  int score = 0;
};

}  // namespace

Draft EditDrafter::Propose(const DraftQuery& query) {
  const std::span<const TokenId> tokens = query.tokens;
  const int length = Count(tokens);
  // A token that the text has used before, such as a comma, was more likely inserted than put in
  // another's place.
  const auto recent = tokens.last(std::min(length, TrigramIndex::kRecentTokens));
  const bool familiar = std::ranges::find(recent, tokens.back()) != recent.end() - 1;

  // The text is: an anchor that matches, the tokens written in the edit, and a tail that matches.
  Alignment best;
  for (int back = 1; back <= kLongestTail + kLongestEdit && back < length; ++back) {
    const auto before = tokens.first(length - back);
    int end = Count(before);
    for (int seen = 0; seen < kMostAnchors; ++seen) {
      end = query.index->Previous(end);
      if (end == 0) break;
      if (tokens[end] == tokens[length - back]) continue;
      const int anchor = CommonSuffix(tokens.first(end), before, kLongestAnchor);
      if (anchor < kShortestAnchor) continue;
      for (int written = 0; written <= std::min(back, kLongestEdit); ++written) {
        const int tail = back - written;
        for (int skipped = 0; skipped <= kLongestEdit; ++skipped) {
          const int source = end + skipped + tail;
          if (source >= Count(before) || CommonSuffix(tokens.first(source), tokens, tail) < tail)
            continue;
          const int score =
              anchor + 4 * tail - 2 * written - std::abs(skipped - (familiar ? 0 : 1));
          if (score > best.score) best = {source, tail, score};
        }
      }
    }
  }
  if (best.source == 0) return {};
  const auto rest = tokens.subspan(best.source);
  return {{rest.begin(), rest.begin() + std::min(Count(rest), query.limit)}, 1 + 3 * best.tail};
}

}  // namespace lockstep
