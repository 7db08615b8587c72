#pragma once

#include <optional>
#include <vector>

#include "base/ids.h"
#include "draft/acceptance.h"
#include "draft/track_record.h"
#include "draft/trigram_index.h"

namespace lockstep {

// What speculation keeps for one request. None of it can change the reply.
struct DraftingState {
  int max_tokens = 0;               // The longest draft.
  std::vector<TokenId> prediction;  // What the client expects the output to be like.

  TrigramIndex index;
  std::vector<AcceptanceRates> lookup_acceptance;  // One for each lookup.

  AcceptanceRates neural_acceptance = TrackRecord::ForNewRequest();
  int seen_by_drafter = 0;  // How many tokens the neural drafter has read.
  int probe_calls = 0;      // What is left of a probe that has been paid for.
  int planned_count = 0;    // How many tokens it is to draft in the next step, if planned ahead.
  // How many of those are likely to be accepted, if that is more than the lookups promised.
  std::optional<float> planned_gain;
  // Its last answer was empty: it is catching up, the context is too long for it, or it failed.
  bool neural_is_silent = false;
};

}  // namespace lockstep
