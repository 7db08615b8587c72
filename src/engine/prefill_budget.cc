#include "engine/prefill_budget.h"

#include <algorithm>
#include <limits>

namespace lockstep {

PrefillBudget::PrefillBudget(const SchedulerOptions& options, const StepCost& cost,
                             const StepWork& decoding, int rows)
    : cost_(&cost),
      rows_(rows),
      longest_chunk_(options.long_prefill_token_threshold > 0 ? options.long_prefill_token_threshold
                                                              : std::numeric_limits<int>::max()) {
  // Where decoding alone takes longer than the stall, prefill still gets half of the time.
  if (decoding.sampled_rows > 0)
    time_ = std::max(options.max_prefill_stall, cost.Predict(decoding));
}

int PrefillBudget::Allow(const PlannedSpan& span) const {
  const Sequence& sequence = *span.sequence;
  const int wanted = std::min({sequence.uncomputed(), sequence.longest_chunk, longest_chunk_}) -
                     span.committed_rows;
  int most = std::min(wanted, rows_);
  if (!time_ || most == 0) return most;

  // The first count that uses the time up, so that any time left buys at least a row.
  int least = *time_ > Seconds::zero() ? 1 : 0;
  while (least < most) {
    const int middle = least + (most - least) / 2;
    if (TimeFor(span, middle) < *time_) {
      least = middle + 1;
    } else {
      most = middle;
    }
  }
  return least;
}

void PrefillBudget::Take(PlannedSpan& span, int rows) {
  if (time_) *time_ -= TimeFor(span, rows);
  rows_ -= rows;
  span.committed_rows += rows;
}

Seconds PrefillBudget::TimeFor(const PlannedSpan& span, int rows) const {
  const int sampled = span.committed_end() + rows - span.sequence->reply.first_wanted_row();
  StepWork work;
  work.Add(span.committed_end(), rows, std::clamp(sampled, 0, rows));
  return cost_->Marginal(work);
}

}  // namespace lockstep
