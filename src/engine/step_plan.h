#pragma once

#include <algorithm>
#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"
#include "draft/calibration.h"
#include "draft/draft_length.h"
#include "draft/drafter.h"
#include "draft/step_cost.h"
#include "engine/sequence.h"

namespace lockstep {

// One sequence's part in a step. Once the plan is complete, its cache has room for all the rows.
struct PlannedSpan {
  Sequence* sequence = nullptr;
  int start = 0;
  int committed_rows = 0;

  int draft_limit = 0;
  std::vector<Draft> lookups;  // The proposal of each lookup, once they have been asked.
  int best_lookup = 0;
  DraftOffer lookup_offer;                     // What that proposal is worth.
  int neural_count = 0;                        // How many tokens the neural drafter is asked for,
  Draft neural;                                // and its answer, once that has come.
  std::vector<ConfidenceLevel> neural_levels;  // How sure it was of those tokens, if it said.

  bool verifies_neural = false;  // The step verifies the neural draft, and not the best lookup's.
  int draft_rows = 0;            // How much of it.
  int spare_rows = 0;  // So many of those run only if the neural drafter is surer than usual.
  // With a grammar, the mask of each row from the last committed one on.
  std::vector<std::shared_ptr<const TokenMask>> masks;

  int committed_end() const { return start + committed_rows; }
  int sampled_rows() const {
    return std::max(0, committed_end() - sequence->reply.first_wanted_row()) + draft_rows;
  }

  // The tokens of the draft rows. A neural draft must have come.
  std::span<const TokenId> drafts() const {
    if (draft_rows == 0) return {};
    return std::span((verifies_neural ? neural : lookups[best_lookup]).tokens).first(draft_rows);
  }
};

using StepPlan = std::vector<PlannedSpan>;

inline StepWork WorkOf(std::span<const PlannedSpan> spans) {
  StepWork work;
  for (const PlannedSpan& span : spans) {
    work.Add(span.start, span.committed_rows + span.draft_rows, span.sampled_rows());
  }
  return work;
}

}  // namespace lockstep
