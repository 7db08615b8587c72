#include "engine/grammar_stage.h"

#include <algorithm>
#include <vector>

namespace lockstep {

void AwaitMasks(std::span<Sequence* const> constrained, Background& background, Seconds deadline) {
  std::vector<const GrammarTracker*> awaited;
  for (Sequence* sequence : constrained) {
    if (sequence->grammar->TakePatience()) awaited.push_back(&*sequence->grammar);
  }
  if (!awaited.empty()) {
    background.Wait([&] { return std::ranges::all_of(awaited, &GrammarTracker::done); }, deadline);
  }
  for (Sequence* sequence : constrained) {
    sequence->awaiting_mask = sequence->grammar->begun() && !sequence->grammar->done();
  }
}

void AwaitAnyLateMask(std::span<Sequence* const> constrained, Background& background) {
  // New requests and cancels wait meanwhile.
  constexpr Seconds kSlice{0.002};
  const auto has_come = [](const Sequence* each) {
    return each->awaiting_mask && each->grammar->done();
  };
  background.Wait([&] { return std::ranges::any_of(constrained, has_come); }, kSlice);
}

bool GrammarAwaitsNeuralDraft(const StepPlan& plan) {
  return std::ranges::any_of(plan, [](const PlannedSpan& span) {
    return span.sequence->grammar && span.verifies_neural && span.draft_rows > 0;
  });
}

bool MasksMayFollow(const StepPlan& plan, const StepCost& cost) {
  constexpr Seconds kCheapRow{100e-6};
  // A worker reads the masks only when its layers have run, and sending them must not time out.
  constexpr Seconds kShortStep{0.05};
  return cost.Marginal({.sampled_rows = 1}) < kCheapRow && cost.Predict(WorkOf(plan)) < kShortStep;
}

bool ExploreDrafts(const StepPlan& plan) {
  bool any = false;
  for (const PlannedSpan& span : plan) {
    if (!span.sequence->grammar) continue;
    span.sequence->grammar->Explore(span.drafts());
    any |= span.draft_rows > 0;
  }
  return any;
}

void CutToGrammars(StepPlan& plan, Background& background, Seconds deadline) {
  const auto explored = [](const PlannedSpan& span) {
    return !span.sequence->grammar || span.sequence->grammar->explored();
  };
  const auto all_explored = [&] { return std::ranges::all_of(plan, explored); };
  if (!all_explored()) background.Wait(all_explored, deadline);
  for (PlannedSpan& span : plan) {
    if (!span.sequence->grammar) continue;
    span.masks = span.sequence->grammar->TakeMasks();
    span.draft_rows = Count(span.masks) - 1;
  }
}

}  // namespace lockstep
