#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/ids.h"
#include "draft/drafter.h"
#include "draft/step_cost.h"
#include "engine/sequence.h"

namespace lockstep {

// One sequence's part in a step. Its cache has room for all the rows.
struct PlannedSpan {
  Sequence* sequence = nullptr;
  int start = 0;
  int committed_rows = 0;
  int draft_rows = 0;  // Of `draft`, which can be longer.
  Draft draft;

  int committed_end() const { return start + committed_rows; }
  std::span<const TokenId> drafts() const { return std::span(draft.tokens).first(draft_rows); }
  int sampled_rows() const {
    return std::max(0, committed_end() - sequence->reply.first_wanted_row()) + draft_rows;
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
