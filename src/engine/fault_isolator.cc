#include "engine/fault_isolator.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

// Few drafts come near a high ceiling, and each halving that changes nothing costs a restart.
void HalveDraft(Sequence& sequence) {
  constexpr int kUsualLongest = 16;
  sequence.drafting.max_tokens = std::min(sequence.drafting.max_tokens, kUsualLongest) / 2;
}

// A suspect catches up by prefill, so only the step after that shows whether it can decode.
int ClearAt(const PlannedSpan& span) { return span.committed_end() + 1; }

}  // namespace

Sequence* FaultIsolator::OnFailure(const StepPlan& plan) {
  // If suspects took part, the blame stays with them. The others are only innocent until they fail
  // without any.
  Group present;
  if (!groups_.empty()) {
    for (const PlannedSpan& span : plan) {
      Group& on_trial = groups_.front();
      const auto found = std::ranges::find(on_trial, span.sequence, &Suspect::sequence);
      if (found == on_trial.end()) continue;
      present.push_back(*found);
      present.back().clear_at = std::max(found->clear_at, ClearAt(span));
      on_trial.erase(found);
    }
    if (groups_.front().empty()) groups_.pop_front();
  }
  if (present.empty()) {
    for (const PlannedSpan& span : plan) present.push_back({span.sequence, ClearAt(span)});
  }

  if (plan.size() == 1 && ++present.front().failures_alone == kAttemptsAlone) {
    return present.front().sequence;
  }
  const auto middle = present.begin() + CeilDiv(Count(present), 2);
  if (middle != present.end()) groups_.emplace_front(middle, present.end());
  groups_.emplace_front(present.begin(), middle);
  return nullptr;
}

void FaultIsolator::OnSuccess() {
  if (groups_.empty()) return;
  std::erase_if(groups_.front(), [](const Suspect& suspect) {
    return suspect.sequence->cache.length() >= suspect.clear_at;
  });
  if (groups_.front().empty()) groups_.pop_front();
}

void FaultIsolator::Forget(const Sequence& sequence) {
  for (Group& group : groups_) {
    std::erase_if(group, [&](const Suspect& suspect) { return suspect.sequence == &sequence; });
  }
  std::erase_if(groups_, [](const Group& group) { return group.empty(); });
}

bool FaultIsolator::MayStart(const Sequence& sequence) const {
  return groups_.empty() || std::ranges::count(groups_.front(), &sequence, &Suspect::sequence) > 0;
}

void HalveDrafts(std::span<Sequence* const> sequences) {
  for (Sequence* sequence : sequences) HalveDraft(*sequence);
}

void ShortenSpans(const StepPlan& plan) {
  constexpr int kShortestChunk = 64;  // Still bound by arithmetic, so it costs the innocent little.
  for (const PlannedSpan& span : plan) {
    // The device may have run draft rows that a grammar has cut from the plan since.
    if (span.draft_limit > 0) HalveDraft(*span.sequence);
    if (span.committed_rows > kShortestChunk) {
      span.sequence->longest_chunk = std::max(span.committed_rows / 8, kShortestChunk);
    }
  }
}

}  // namespace lockstep
