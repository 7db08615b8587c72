#include "engine/grammar_stage.h"

#include <algorithm>
#include <utility>
#include <vector>

namespace lockstep {
namespace {

// Gives the spans that were planned without their first mask what the others had from the start.
void AwaitFollowingMasks(const StepPlan& plan, Background& background, Seconds deadline) {
  const auto has_come = [](const PlannedSpan& span) {
    return !span.sequence->mask_follows || span.sequence->grammar->done();
  };
  const auto all_have_come = [&] { return std::ranges::all_of(plan, has_come); };
  if (!all_have_come()) background.Wait(all_have_come, deadline);
  for (const PlannedSpan& span : plan) {
    Sequence& sequence = *span.sequence;
    if (!std::exchange(sequence.mask_follows, false)) continue;
    sequence.awaiting_mask = !sequence.grammar->done();
    sequence.awaiting_mask ? sequence.grammar->MarkLate()
                           : sequence.grammar->Explore(span.drafts());
  }
}

}  // namespace

bool RowsAreCheap(const StepCost& cost) {
  constexpr Seconds kCheapRow{100e-6};
  return cost.Marginal({.sampled_rows = 1}) < kCheapRow;
}

bool AwaitsAnyMask(std::span<Sequence* const> constrained, bool may_overlap) {
  return std::ranges::any_of(constrained, [&](const Sequence* sequence) {
    return sequence->grammar->timing(may_overlap) == GrammarTracker::Timing::kAwait;
  });
}

void AwaitMasks(std::span<Sequence* const> constrained, bool may_overlap, Background& background,
                Seconds deadline) {
  std::vector<const GrammarTracker*> awaited;
  for (Sequence* sequence : constrained) {
    const auto timing = sequence->grammar->timing(may_overlap);
    sequence->grammar->EndPatience();
    sequence->mask_follows = timing == GrammarTracker::Timing::kOverlap;
    if (timing == GrammarTracker::Timing::kAwait) awaited.push_back(&*sequence->grammar);
  }
  if (!awaited.empty()) {
    background.Wait([&] { return std::ranges::all_of(awaited, &GrammarTracker::done); }, deadline);
  }
  for (Sequence* sequence : constrained) {
    const bool unknown = sequence->grammar->begun() && !sequence->grammar->done();
    sequence->mask_follows &= unknown;
    sequence->awaiting_mask = unknown && !sequence->mask_follows;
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

bool MasksCanFollow(const StepPlan& plan, const StepCost& cost) {
  constexpr Seconds kShortStep{0.05};
  return cost.Predict(WorkOf(plan)) < kShortStep;
}

bool ExploreDrafts(const StepPlan& plan) {
  bool any = false;
  for (const PlannedSpan& span : plan) {
    if (!span.sequence->grammar) continue;
    if (!span.sequence->mask_follows) span.sequence->grammar->Explore(span.drafts());
    any |= span.sequence->mask_follows || span.draft_rows > 0;
  }
  return any;
}

void CutToGrammars(StepPlan& plan, Background& background, Seconds deadline) {
  AwaitFollowingMasks(plan, background, deadline);
  const auto explored = [](const PlannedSpan& span) {
    return span.sequence->known_grammar() == nullptr || span.sequence->grammar->explored();
  };
  const auto all_explored = [&] { return std::ranges::all_of(plan, explored); };
  if (!all_explored()) background.Wait(all_explored, deadline);
  for (PlannedSpan& span : plan) {
    if (!span.sequence->grammar) continue;
    if (!span.sequence->awaiting_mask) span.masks = span.sequence->grammar->TakeMasks();
    span.draft_rows = std::max(0, Count(span.masks) - 1);
  }
}

}  // namespace lockstep
