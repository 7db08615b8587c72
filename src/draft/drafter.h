#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/ids.h"

namespace lockstep {

class TrigramIndex;

struct DraftQuery {
  RequestId request{};
  std::span<const TokenId> tokens;      // The prompt and the committed output.
  const TrigramIndex* index = nullptr;  // Covers `tokens`. It is set for Propose only.
  int limit = 0;                        // At least 1.
  int prompt_length = 0;
  std::string_view cache_namespace;     // What one tenant wrote must not speed up another.
  std::span<const TokenId> prediction;  // What the client expects the output to be like.
  std::span<const TokenId> forced;      // What the request's grammar expects next.
};

struct Draft {
  std::vector<TokenId> tokens;
  // How much speaks for it, on any scale that a correct token would raise by one: for a lookup, the
  // length of the match. The engine learns what each value is worth.
  int evidence = 0;
};

// Guesses from text alone how requests go on, at next to no cost. It decides how many tokens a step
// computes, and never which token comes out. It may throw or return nonsense, which costs only
// speed. Engine thread only. Drafters with weights run in the executor instead.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // Returns the name under which metrics count its drafts, as a string literal.
  virtual std::string_view name() const = 0;

  // May be empty, or longer than the query's limit.
  virtual Draft Propose(const DraftQuery& query) = 0;

  // Hears of a request that has run to its end.
  virtual void Remember(const DraftQuery& /*finished*/) {}
};

// Cuts a drafter's answer to `limit` tokens, and before the first that is not in the vocabulary.
inline void CutDraft(std::vector<TokenId>& draft, int limit, int vocab_size) {
  int length = 0;
  while (length < limit && length < Count(draft) && ToIndex(draft[length]) >= 0 &&
         ToIndex(draft[length]) < vocab_size) {
    ++length;
  }
  draft.resize(length);
}

// How many tokens `a` and `b` have in common at their ends, up to `most`.
inline int CommonSuffix(std::span<const TokenId> a, std::span<const TokenId> b, int most) {
  int match = 0;
  while (match < most && match < Count(a) && match < Count(b) &&
         a[a.size() - 1 - match] == b[b.size() - 1 - match]) {
    ++match;
  }
  return match;
}

}  // namespace lockstep
