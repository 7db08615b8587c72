#pragma once

#include <memory>
#include <vector>

#include "base/ids.h"
#include "ops/sample.h"

namespace lockstep {

// How far an output has got through a constraint. It only moves forward: to look ahead along a
// draft, fork it and throw the fork away.
//
// One thread at a time may use a state, but its forks are independent of it, and any number of
// threads may fork a const one. Any method may be slow, or throw; that affects only its request.
class GrammarState {
 public:
  virtual ~GrammarState() = default;

  virtual std::unique_ptr<GrammarState> Fork() const = 0;

  // The tokens that may come next, or null for all. The request's stop tokens are among them
  // exactly where the output may end. It depends on nothing but the tokens accepted so far.
  virtual std::shared_ptr<const TokenMask> Mask() = 0;

  // `token` is in Mask(). After a stop token the mask is of no consequence.
  virtual void Accept(TokenId token) = 0;

  // Up to `limit` tokens that spell what the constraint leaves no choice about, or hardly any. They
  // serve as a draft, so they may be wrong.
  virtual std::vector<TokenId> Forced(int limit) = 0;
};

}  // namespace lockstep
