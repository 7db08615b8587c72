#include "cli/check/findings.h"

namespace lockstep::check {

void DraftTally::Add(const DraftOutcome& draft) {
  if (Count(by_position) < draft.drafted) by_position.resize(draft.drafted);
  for (int i = 0; i < draft.drafted; ++i) {
    ++by_position[i].drafted;
    by_position[i].accepted += i < draft.accepted ? 1 : 0;
  }
  Acceptance& method = by_method[std::string(draft.method)];
  ++drafts_by_method[std::string(draft.method)];
  method.drafted += draft.drafted;
  method.accepted += draft.accepted;
}

double DraftTally::mean_length() const {
  Acceptance per_draft{.drafted = first().drafted};
  for (const Acceptance& position : by_position) per_draft.accepted += position.accepted;
  return 1 + per_draft.rate();
}

Timing& Timing::operator+=(const Timing& other) {
  tokens += other.tokens;
  plain += other.plain;
  configured += other.configured;
  return *this;
}

}  // namespace lockstep::check
