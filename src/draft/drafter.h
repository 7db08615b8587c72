#pragma once

#include <span>
#include <vector>

#include "base/ids.h"

namespace lockstep {

struct DraftQuery {
  RequestId request{};
  std::span<const TokenId> tokens;  // The prompt and the committed output.
  int limit = 0;                    // At least 1.
};

struct Draft {
  std::vector<TokenId> tokens;
  // How much speaks for it, on any scale that a correct token would raise by one: for a lookup, the
  // length of the match. The engine learns what each value is worth.
  int evidence = 0;
};

// Guesses how requests go on. It decides how many tokens a step computes, and never which token
// comes out. It may throw or return nonsense, at no cost but speed. Engine thread only.
class Drafter {
 public:
  virtual ~Drafter() = default;

  // A draft, possibly empty, for each query.
  virtual std::vector<Draft> Propose(std::span<const DraftQuery> queries) = 0;
};

}  // namespace lockstep
