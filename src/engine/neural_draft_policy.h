#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "cache/cache_manager.h"
#include "draft/draft_length.h"
#include "draft/step_cost.h"
#include "draft/track_record.h"
#include "engine/step_plan.h"
#include "executor/executor.h"

namespace lockstep {

// The engine's side of the drafter that runs in the executor. Unlike a lookup it costs time, so how
// much to ask of it is decided before its drafts are seen. Engine thread only.
class NeuralDraftPolicy {
 public:
  // The executor has a drafter. Borrows it and the cache.
  NeuralDraftPolicy(Executor& executor, CacheManager& cache, Clock clock);

  std::string_view name() const { return info_->method; }
  int max_tokens() const { return info_->max_tokens; }

  // It has not been worth its time for a while, and runs only now and then, to see if that changes.
  bool paused() const { return idle_steps_ >= kPausedAfter; }

  // How many tokens to draft for each of `spans`: none where its lookup, in `lookups`, is better.
  std::vector<int> ChooseCounts(std::span<PlannedSpan* const> spans,
                                std::span<const DraftOffer> lookups, const StepOutlook& step);

  // A draft of up to that count for each span. Throws what the executor throws.
  std::vector<Draft> Propose(std::span<PlannedSpan* const> spans, std::span<const int> counts);

  std::vector<float> Chances(const Sequence& sequence, int length) const;
  void Learn(Sequence& sequence, const Draft& draft, std::span<const TokenId> committed);

 private:
  static constexpr int kPausedAfter = 16;

  int PassesFor(int count) const { return info_->one_pass ? 1 : count; }
  StepWork WorkOfPass(std::span<PlannedSpan* const> spans, std::span<const int> counts) const;
  std::vector<int> MostProfitable(std::span<PlannedSpan* const> spans,
                                  std::span<const DraftOffer> lookups,
                                  const StepOutlook& step) const;
  void AddProbe(std::span<PlannedSpan* const> spans, std::vector<int>& counts);
  Seconds PriceOfProbe(const PlannedSpan& span, int count) const;

  Executor* executor_;
  const DrafterInfo* info_;
  CacheManager* cache_;
  Clock clock_;

  TrackRecord record_{TrackRecord::Kind::kModel};
  StepCost pass_cost_{Seconds(1e-4)};
  int calls_ = 0;
  int idle_steps_ = 0;
  Seconds probe_credit_{};
  std::size_t next_probe_ = 0;
  int first_tokens_ = 0;  // Of drafts, until there are enough to judge the drafter by.
  int first_tokens_right_ = 0;
};

}  // namespace lockstep
