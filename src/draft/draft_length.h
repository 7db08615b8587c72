#pragma once

#include <span>
#include <vector>

#include "draft/step_cost.h"

namespace lockstep {

struct DraftOffer {
  int position = 0;  // Of its first token.
  // For each token, the chance that it and all before it are accepted. Never rising.
  std::vector<float> chances;
};

// How many tokens of each offer to verify, at most `max_rows` in all, so as to commit the most
// tokens per second. `base` is the step without drafts, whose sampled rows yield a token each.
std::vector<int> ChooseDraftLengths(std::span<const DraftOffer> offers, const StepWork& base,
                                    const StepCost& cost, int max_rows);

// Every offer in full, or if that exceeds `max_rows`, an equal share for each.
std::vector<int> FullDraftLengths(std::span<const DraftOffer> offers, int max_rows);

}  // namespace lockstep
