#pragma once

#include <exception>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "draft/draft_length.h"
#include "draft/drafter.h"
#include "draft/speculative_config.h"
#include "draft/step_cost.h"
#include "draft/track_record.h"
#include "engine/neural_draft_policy.h"
#include "engine/step_plan.h"

namespace lockstep {

// Stands between the engine and its drafters: contains their faults, learns how far to trust each,
// and decides whose draft, and how much of it, is worth rows. Engine thread only.
class Speculator {
 public:
  // Without any drafter, it drafts nothing.
  Speculator(std::vector<std::unique_ptr<Drafter>> lookups, std::optional<NeuralDraftPolicy> model,
             bool adaptive, int vocab_size);

  bool model_paused() const { return model_ && model_->paused(); }

  // Gives drafts to `spans`, which all decode; at most `max_rows` rows in all.
  void Plan(std::span<PlannedSpan* const> spans, const StepCost& cost, int max_rows);

  // Compares each drafter's proposal with the tokens that the step committed. That needs no row, so
  // a drafter that has fallen out of use can earn its way back.
  void Learn(const PlannedSpan& span);

  // Whose draft the span got.
  std::string_view MethodOf(const PlannedSpan& span) const;

 private:
  struct Lookup {
    std::unique_ptr<Drafter> drafter;
    TrackRecord record{TrackRecord::Kind::kLookup};
  };

  DraftOffer BestLookup(PlannedSpan& span);
  void AddModelDrafts(std::span<PlannedSpan* const> spans, std::span<DraftOffer> offers,
                      const StepOutlook& step);
  void Consider(PlannedSpan& span, int source, std::vector<float> chances, DraftOffer& offer) const;
  Draft Sanitize(Draft draft, int limit) const;
  void Report(std::string_view drafter, const std::exception& error);

  std::vector<Lookup> lookups_;
  std::optional<NeuralDraftPolicy> model_;  // Its proposal comes after the lookups'.
  bool adaptive_;
  int vocab_size_;
  bool warned_ = false;
};

// The lookups that `config` asks for, beside the executor's drafter if there is one.
std::vector<std::unique_ptr<Drafter>> CreateLookups(const SpeculativeConfig& config,
                                                    bool has_model_drafter);

}  // namespace lockstep
