#pragma once

#include <span>
#include <vector>

#include "base/ids.h"
#include "draft/acceptance.h"
#include "draft/drafter.h"

namespace lockstep {

// What one drafter's tokens are worth. A request's own outcomes count most; those of all requests
// stand in until it has some.
class TrackRecord {
 public:
  enum class Kind {
    kLookup,  // Each correct token lengthens the match, and makes the next one likelier.
    kModel,   // The first token has the target's own features to go on; the rest are alike.
  };

  explicit TrackRecord(Kind kind) : kind_(kind) {}

  static AcceptanceRates ForNewRequest() { return AcceptanceRates(32); }

  // For each of `length` tokens, the chance that it and all before it are accepted. A chance
  // that is too small to matter is zero.
  std::vector<float> Chances(const AcceptanceRates& own, int evidence, int length) const;

  // Compares a draft, verified or not, with the tokens that were committed in its place.
  void Learn(AcceptanceRates& own, const Draft& draft, std::span<const TokenId> committed);

 private:
  int LevelAt(int evidence, int index) const;
  float Prior(int level) const;
  float Overall(int level) const { return overall_.Estimate(level, Prior(level)); }

  Kind kind_;
  AcceptanceRates overall_{256};
};

}  // namespace lockstep
