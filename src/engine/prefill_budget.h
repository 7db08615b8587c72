#pragma once

#include <optional>

#include "base/clock.h"
#include "draft/step_cost.h"
#include "engine/engine_options.h"
#include "engine/step_plan.h"

namespace lockstep {

// What is left of a step for prefill: in rows, and while any request decodes, in time.
class PrefillBudget {
 public:
  // `decoding` is the work of the requests that decode. Borrows `cost`.
  PrefillBudget(const SchedulerOptions& options, const StepCost& cost, const StepWork& decoding,
                int rows);

  bool exhausted() const { return rows_ == 0 || (time_ && *time_ <= Seconds::zero()); }

  // How many more committed rows `span` may have.
  int Allow(const PlannedSpan& span) const;

  // Gives `span` that many more, or fewer.
  void Take(PlannedSpan& span, int rows);

 private:
  Seconds TimeFor(const PlannedSpan& span, int rows) const;

  const StepCost* cost_;
  int rows_;
  int longest_chunk_;
  std::optional<Seconds> time_;
};

}  // namespace lockstep
