#pragma once

#include <algorithm>
#include <memory>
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

  int draft_limit = 0;
  std::vector<Draft> proposals;  // From each drafter, if they were asked.
  int chosen = 0;
  int draft_rows = 0;  // Of the chosen proposal, which can be longer.
  std::vector<std::shared_ptr<const TokenMask>>
      masks;  // With a grammar: for each sampled row, or more.

  int committed_end() const { return start + committed_rows; }
  std::span<const TokenId> drafts() const {
    if (draft_rows == 0) return {};
    return std::span(proposals[chosen].tokens).first(draft_rows);
  }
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
