#pragma once

#include <memory>
#include <span>
#include <vector>

#include "draft/acceptance.h"
#include "draft/drafter.h"
#include "draft/speculative_config.h"
#include "draft/step_cost.h"
#include "engine/step_plan.h"

namespace lockstep {

// Stands between the engine and a drafter: contains its faults, learns how far to trust it, and
// decides how much of each draft is worth a row. Engine thread only.
class Speculator {
 public:
  // Without a drafter, it drafts nothing.
  Speculator(std::unique_ptr<Drafter> drafter, bool adaptive, int vocab_size);

  // Sets `draft` and `draft_rows` of each of `spans`, which all decode; at most `max_rows` in all.
  void Plan(std::span<PlannedSpan* const> spans, const StepCost& cost, int max_rows);

  // Compares a draft with the tokens that its step committed. The last of those checks one more
  // draft token for free, so a request that has stopped drafting still notices when to resume.
  void Learn(const PlannedSpan& span);

 private:
  std::vector<Draft> Propose(std::span<const DraftQuery> queries);
  float OverallRate(int evidence) const;
  std::vector<float> Chances(const PlannedSpan& span) const;

  std::unique_ptr<Drafter> drafter_;
  bool adaptive_;
  int vocab_size_;
  AcceptanceRates overall_{256};
  bool warned_ = false;
};

// The drafter that `config` names, or none.
std::unique_ptr<Drafter> CreateDrafter(const SpeculativeConfig& config);

}  // namespace lockstep
