#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "draft/calibration.h"
#include "draft/draft_length.h"
#include "draft/draft_stopper.h"
#include "draft/step_cost.h"
#include "draft/track_record.h"
#include "engine/engine_options.h"
#include "engine/step_plan.h"
#include "executor/executor_info.h"

namespace lockstep {

// Decides how much to ask of the drafter that runs in the executor. Unlike a lookup that drafter
// costs time, so this is decided before its drafts are seen. Engine thread only.
class NeuralDraftPolicy {
 public:
  // A request that may get a draft of up to `limit` tokens after the token at `position`.
  struct Candidate {
    Sequence* sequence = nullptr;
    int position = 0;
    int limit = 0;
  };

  // Borrows `info`. `hidden_rows` is as in StepCost.
  NeuralDraftPolicy(const DrafterInfo& info, int hidden_rows,
                    const std::optional<FixedCosts>& fixed, Clock clock);

  std::string_view name() const { return info_->method; }
  int max_tokens() const { return info_->max_tokens; }

  // The drafter has not been worth its time for a while. It runs only now and then, to see if that
  // changes.
  bool paused() const { return idle_steps_ >= kPausedAfter; }

  // Returns how many tokens to draft for each candidate: none where its offer in `lookups` is
  // better.
  std::vector<int> ChooseCounts(std::span<const Candidate> candidates,
                                std::span<const DraftOffer> lookups, const StepOutlook& step);

  // Predicts the time of the call that drafts `counts`.
  Seconds TimeFor(std::span<const Candidate> candidates, std::span<const int> counts) const;

  // The spans' drafts have the lengths that pay on average, and `choice` has their worth. If the
  // drafter rates its tokens, this gives its drafts room to go on while it is sure, and returns the
  // prices by which the executor ends them.
  std::optional<DraftPrices> LeaveEndsOpen(std::span<PlannedSpan* const> spans,
                                           const StepOutlook& step,
                                           const DraftChoice& choice) const;

  // Learns from a call of the drafter, whose answers are in `plan`.
  void Observe(const StepPlan& plan, Seconds took);

  // Keeps a drafter that has crashed the executor from being asked for a while, longer each time.
  // No request is blamed for such a crash, so nothing else would keep it from happening in every
  // step.
  void Rest();
  bool resting() const { return rests_until_ && clock_() < *rests_until_; }

  std::vector<float> Chances(const Sequence& sequence, int length) const;

  // Compares the span's neural draft with the tokens that its step committed.
  void Learn(const PlannedSpan& span);

 private:
  static constexpr int kPausedAfter = 16;

  int PassesFor(int count) const { return info_->one_pass ? 1 : count; }
  void AddDraft(int position, int count, StepWork& work) const;
  Seconds TimeOfPasses(const StepWork& work, int deepest) const;
  Seconds PriceOfToken(int position, int drafts) const;
  void AddSpareRows(std::span<PlannedSpan* const> spans, const StepOutlook& step,
                    const DraftChoice& choice) const;
  std::vector<int> MostProfitable(std::span<const Candidate> candidates,
                                  std::span<const DraftOffer> lookups,
                                  const StepOutlook& step) const;
  void AddProbe(std::span<const Candidate> candidates, std::vector<int>& counts);
  Seconds PriceOfProbe(const Candidate& candidate, int count) const;

  const DrafterInfo* info_;
  Clock clock_;

  TrackRecord record_{TrackRecord::Kind::kModel};
  Calibration calibration_;
  StepCost pass_cost_;
  int calls_ = 0;
  int idle_steps_ = 0;
  Seconds probe_credit_{};
  std::size_t next_probe_ = 0;
  int first_tokens_ = 0;  // Drafts are counted until there are enough to judge the drafter by.
  int first_tokens_right_ = 0;
  std::optional<Seconds> rests_until_;
  Seconds next_rest_{60};
};

}  // namespace lockstep
