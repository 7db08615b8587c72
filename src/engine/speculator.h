#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "draft/draft_length.h"
#include "draft/step_cost.h"
#include "engine/engine_options.h"
#include "engine/lookups.h"
#include "engine/neural_draft_policy.h"
#include "engine/step_plan.h"
#include "executor/step.h"

namespace lockstep {

// Decides whose draft, and how much of it, is worth rows. Engine thread only.
//
// All is decided before the neural drafter runs, so that the executor can draft and verify in one
// round trip. Where each of its drafts ends is left to the executor, which gets the prices for
// that.
class Speculator {
 public:
  // Without any drafter, it drafts nothing. Borrows `cost`, the cost of the model's run.
  Speculator(Lookups lookups, std::optional<NeuralDraftPolicy> neural, const StepCost& cost,
             const EngineOptions& options);

  bool neural_paused() const { return neural_ && neural_->paused(); }

  // Gives drafts to the spans that decode, with at most `max_rows` rows in all.
  void Plan(StepPlan& plan, int max_rows);

  // Returns the prices for the neural drafts of the latest plan, if those may end early.
  std::optional<DraftPrices> TakePrices() { return std::exchange(prices_, std::nullopt); }

  // Uses the time in which the device runs `plan`. If steps are so short that planning would hold
  // the device up, this chooses the next step's drafter for each request, from how the lookups do
  // in this one. Plan then asks the lookups only for the requests that go without a neural draft.
  void PlanAhead(StepPlan& plan);

  // Moves the neural drafter's answers into the spans that asked for them.
  void TakeNeuralDrafts(StepPlan& plan, StepResult& result);

  // See NeuralDraftPolicy::Rest.
  void RestNeuralDrafter() { neural_.value().Rest(); }

  // Compares each drafter's proposal with the tokens that the span's step committed.
  void Learn(const PlannedSpan& span);

  // Names the drafter whose draft the span verified.
  std::string_view MethodOf(const PlannedSpan& span) const;

 private:
  // The requests of a step that may get a draft.
  struct Round {
    std::vector<PlannedSpan*> spans;
    std::vector<NeuralDraftPolicy::Candidate> candidates;
    StepOutlook step;
  };

  Round Gather(StepPlan& plan, bool next_step) const;
  bool IsSettled(const Sequence& sequence) const;
  std::vector<int> NeuralCounts(const Round& round);

  Lookups lookups_;
  std::optional<NeuralDraftPolicy> neural_;
  const StepCost* cost_;
  bool adaptive_;
  std::optional<DraftPrices> prices_;
  int max_rows_ = 0;            // Of the latest plan.
  bool planned_ahead_ = false;  // Each sequence's `planned_count` is for the next plan.
  bool neural_has_failed_ = false;
};

}  // namespace lockstep
