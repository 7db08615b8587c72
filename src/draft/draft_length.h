#pragma once

#include <limits>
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
  std::vector<int> lengths;    // For each offer,
  std::vector<Seconds> times;  // and what that many tokens add to the step.
  double tokens = 0;           // That the step can expect to commit,
  Seconds time{};              // and in what time.
  // A longer step would more than double some request's time per token.
  Seconds longest_time{std::numeric_limits<double>::infinity()};

  double rate() const { return tokens / time.count(); }
};

// A step as it would be without the drafts that are on offer.
struct StepOutlook {
  int requests = 0;  // Each gains a token.
  Seconds plain_time{};
  int max_rows = 0;  // For all drafts together.
  const StepCost* cost = nullptr;

  // What is settled already: drafts that were chosen earlier, and the passes of a drafter.
  int settled_rows = 0;
  double settled_tokens = 0;
  Seconds settled_time{};
  double least_settled_gain = 0;  // The fewest draft tokens that a request with no offer expects.
};

// How many tokens of each offer to verify, so as to commit the most tokens per second.
//
// Two bounds protect each request from its neighbours. No draft takes longer than the rest of the
// step does, and all drafts together leave every request half of its plain speed.
DraftChoice ChooseDraftLengths(std::span<const DraftOffer> offers, const StepOutlook& step);

// The tokens that the offer gains, less those that its time would yield at `rate`.
double NetGain(const DraftOffer& offer, const StepOutlook& step, double rate);

// Every offer in full, or if that exceeds `max_rows`, an equal share for each.
std::vector<int> FullDraftLengths(std::span<const DraftOffer> offers, int max_rows);

}  // namespace lockstep
