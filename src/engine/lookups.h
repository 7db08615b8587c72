#pragma once

#include <exception>
#include <memory>
#include <string_view>
#include <vector>

#include "draft/drafter.h"
#include "draft/speculative_config.h"
#include "draft/track_record.h"
#include "engine/step_plan.h"

namespace lockstep {

// The drafters that guess from text alone. This contains their faults, and learns how far to trust
// each. Engine thread only.
class Lookups {
 public:
  Lookups(std::vector<std::unique_ptr<Drafter>> drafters, int vocab_size);

  std::string_view name(int lookup) const { return lookups_[lookup].drafter->name(); }

  // Sets the span's `lookups`, `best_lookup` and `lookup_offer`. Its `draft_limit` is positive.
  void Ask(PlannedSpan& span);

  // Compares each proposal with the tokens that the step committed. That needs no row, so a lookup
  // that has fallen out of use can earn its way back.
  void Learn(const PlannedSpan& span);

 private:
  struct Lookup {
    std::unique_ptr<Drafter> drafter;
    TrackRecord record{TrackRecord::Kind::kLookup};
    bool has_failed = false;
  };

  std::vector<Lookup> lookups_;
  int vocab_size_;
};

// The lookups that `config` asks for, beside the executor's drafter if there is one.
std::vector<std::unique_ptr<Drafter>> CreateLookups(const SpeculativeConfig& config,
                                                    bool has_neural_drafter);

// Logs a drafter's failure: as a warning if `has_failed` was not yet set, which this then sets.
void LogDrafterFailure(std::string_view drafter, std::string_view cause, bool& has_failed);

}  // namespace lockstep
