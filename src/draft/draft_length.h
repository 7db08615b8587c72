#pragma once

#include <span>
#include <vector>

#include "draft/step_cost.h"

namespace lockstep {

struct DraftOffer {
  int position = 0;  // Of its first token.
  // For each token, the chance that it and all before it are accepted. Never rising.
  std::vector<float> chances;
  Seconds price{};  // Of drafting each token, if that is yet to be done.

  float expected_tokens() const;

  // Replaces the chances by `other`, if this has none or those promise more tokens.
  bool TakeIfBetter(std::vector<float> other);
};

struct DraftChoice {
  std::vector<int> lengths;  // For each offer.
  double tokens = 0;         // That the step can expect to commit,
  Seconds time{};            // and in what time.

  double rate() const { return tokens / time.count(); }
};

// A step as it would be without drafts.
struct StepOutlook {
  int requests = 0;  // Each gains a token.
  Seconds base_time{};
  int max_rows = 0;  // For all drafts together.
  const StepCost* cost = nullptr;
  double settled_tokens = 0;  // What drafts that are chosen already add. Their time is in the base.
};

// How many tokens of each offer to verify, so as to commit the most tokens per second.
DraftChoice ChooseDraftLengths(std::span<const DraftOffer> offers, const StepOutlook& step);

// The tokens that the offer gains, less those that its time would yield at `rate`.
double NetGain(const DraftOffer& offer, const StepOutlook& step, double rate);

// Every offer in full, or if that exceeds `max_rows`, an equal share for each.
std::vector<int> FullDraftLengths(std::span<const DraftOffer> offers, int max_rows);

}  // namespace lockstep
