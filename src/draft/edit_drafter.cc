#include "draft/edit_drafter.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>

#include "draft/trigram_index.h"

namespace lockstep {
namespace {

constexpr int kLongestTail = 6;  // After that many tokens, an exact match has found its way.
constexpr int kLongestEdit = 2;
constexpr int kPlaces = kLongestTail + kLongestEdit;
constexpr int kShortestAnchor = TrigramIndex::kTokens;
constexpr int kLongestAnchor = 12;
constexpr int kMostAnchors = 64;  // For each place of the edit, so that the time is bounded.

struct Alignment {
  int source = 0;  // Where the copy goes on.
  int tail = 0;    // Tokens that match after the edit.
  int score = 0;
};

// For each place of the edit, where the trigram before it may have ended before, the latest first.
// Zeros follow.
using Anchors = std::array<std::array<int, kMostAnchors>, kPlaces>;

// With many long requests each link misses the cache, so the chains are followed side by side.
Anchors FindAnchors(const DraftQuery& query) {
  Anchors anchors{};
  std::array<int, kPlaces> ends{};
  for (int i = 0; i < kPlaces; ++i) ends[i] = std::max(0, Count(query.tokens) - 1 - i);
  for (int seen = 0; seen < kMostAnchors && std::ranges::max(ends) > 0; ++seen) {
    for (int i = 0; i < kPlaces; ++i) {
      anchors[i][seen] = ends[i] = query.index->Previous(ends[i]);
      __builtin_prefetch(&query.tokens[ends[i]]);
    }
  }
  return anchors;
}

}  // namespace

Draft EditDrafter::Propose(const DraftQuery& query) {
  const std::span<const TokenId> tokens = query.tokens;
  const int length = Count(tokens);
  // A token that the text has used before, such as a comma, was more likely inserted than put in
  // another's place.
  std::optional<bool> familiar;
  const Anchors anchors = FindAnchors(query);

  // The text is: an anchor that matches, the tokens written in the edit, and a tail that matches.
  Alignment best;
  for (int back = 1; back <= kPlaces && back < length; ++back) {
    const auto before = tokens.first(length - back);
    for (const int end : anchors[back - 1]) {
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
          if (!familiar) familiar = PreviousUnigram(tokens, length) > 0;
          const int score =
              anchor + 4 * tail - 2 * written - std::abs(skipped - (*familiar ? 0 : 1));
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
