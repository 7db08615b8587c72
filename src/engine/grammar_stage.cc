#include "engine/grammar_stage.h"

#include <algorithm>
#include <vector>

namespace lockstep {

void AwaitMasks(std::span<Sequence* const> constrained, Background& background) {
  std::vector<const GrammarTracker*> awaited;
  for (Sequence* sequence : constrained) {
    if (sequence->grammar->TakePatience()) awaited.push_back(&*sequence->grammar);
  }
  if (!awaited.empty()) {
    background.Wait([&] { return std::ranges::all_of(awaited, &GrammarTracker::done); },
                    GrammarTracker::kPatience);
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

void CutToGrammars(std::span<PlannedSpan* const> spans, Background& background) {
  std::vector<PlannedSpan*> exploring;
  for (PlannedSpan* span : spans) {
    if (!span->sequence->grammar || span->draft_rows == 0) continue;
    span->sequence->grammar->Explore(span->drafts());
    exploring.push_back(span);
  }
  if (exploring.empty()) return;

  const auto explored = [](const PlannedSpan* span) { return span->sequence->grammar->explored(); };
  background.Wait([&] { return std::ranges::all_of(exploring, explored); },
                  GrammarTracker::kPatience);
  for (PlannedSpan* span : exploring) {
    span->masks = span->sequence->grammar->TakeMasks();
    span->draft_rows = Count(span->masks) - 1;
  }
}

}  // namespace lockstep
