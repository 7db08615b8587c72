#include "draft/prediction_drafter.h"

#include <algorithm>
#include <cstdlib>

namespace lockstep {

Draft PredictionDrafter::Propose(const DraftQuery& query) {
  constexpr int kLongestMatch = 32;
  // A prediction can be far longer than the context, and every request waits for the search.
  constexpr int kReach = 4096;
  const std::span<const TokenId> output = query.tokens.subspan(query.prompt_length);
  const auto distance = [&](int end) { return std::abs(end - Count(output)); };

  // The longest match, and of equals the one nearest to where the output has got.
  int best = 0;
  int source = 0;
  const int limit = std::min(Count(query.prediction), Count(output) + kReach);
  for (int end = std::max(1, Count(output) - kReach); end < limit; ++end) {
    int match = CommonSuffix(query.prediction.first(end), output, kLongestMatch);
    if (match == end && end == Count(output)) match = kLongestMatch;  // No edit so far.
    if (match > best || (match == best && distance(end) < distance(source))) {
      best = match;
      source = end;
    }
  }
  if (best == 0) return {};
  const auto rest = query.prediction.subspan(source);
  return {{rest.begin(), rest.begin() + std::min(Count(rest), query.limit)}, best};
}

}  // namespace lockstep
