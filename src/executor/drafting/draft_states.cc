#include "executor/drafting/draft_states.h"

#include <algorithm>

namespace lockstep {

void DraftStates::Assign(std::span<DraftJob> jobs) {
  ++calls_;
  const auto give = [&](auto slot, DraftJob& job) {
    slot->request = job.entry->request;
    slot->last_call = calls_;
    job.state = static_cast<int>(slot - slots_.begin());
  };
  for (DraftJob& job : jobs) {
    const auto own = std::ranges::find(slots_, std::optional(job.entry->request), &Slot::request);
    if (own != slots_.end()) give(own, job);
  }
  for (DraftJob& job : jobs) {
    if (job.state) continue;
    const auto idlest = std::ranges::min_element(slots_, {}, &Slot::last_call);
    if (idlest->last_call == calls_) return;
    give(idlest, job);
  }
}

int DraftStates::Length(int slot, std::span<const TokenId> tokens) const {
  const std::vector<TokenId>& read = slots_[slot].tokens;
  return std::ranges::mismatch(read, tokens).in1 == read.end() ? Count(read) : 0;
}

void DraftStates::Set(int slot, std::span<const TokenId> tokens) {
  slots_[slot].tokens.assign(tokens.begin(), tokens.end());
}

void DraftStates::InvalidateAll() { std::ranges::fill(slots_, Slot{}); }

}  // namespace lockstep
