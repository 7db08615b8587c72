#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "cache/cache_manager.h"
#include "draft/step_cost.h"
#include "engine/background.h"
#include "engine/engine_options.h"
#include "engine/fault_isolator.h"
#include "engine/observer.h"
#include "engine/prefill_budget.h"
#include "engine/sequence.h"
#include "engine/speculator.h"
#include "engine/step_plan.h"

namespace lockstep {

// Decides what each step computes, in order of priority and then of arrival. Borrows all that it is
// given. Engine thread only.
//
// Every running sequence is in every step, unless it sits one out. The first in order is never
// preempted and fits the cache alone, so some request always gets on. Neither a draft nor a waiting
// request preempts a running one.
class Scheduler {
 public:
  Scheduler(const SchedulerOptions& options, CacheManager& cache, Speculator& speculator,
            Background& background, const StepCost& cost, const FaultIsolator& isolator,
            EngineReport& report);

  std::span<Sequence* const> running() const { return running_; }
  int waiting() const { return Count(waiting_); }

  void Add(Sequence& sequence);

  // Forgets `sequence`, which has ended, and releases or parks its cache.
  void Remove(Sequence& sequence);

  // Releases the cache of every running sequence, to be recomputed from its committed tokens.
  void StopAll();

  // Not empty, unless every sequence that could run sits out.
  StepPlan Schedule();

  // Checks that both queues are in order.
  void Audit() const;

 private:
  StepPlan PlanOneRowEach();
  int AddDrafts(StepPlan& plan, int max_rows);
  void Extend(PlannedSpan& span, PrefillBudget& budget);
  void Admit(StepPlan& plan, PrefillBudget& budget);
  bool TryStart(Sequence& sequence, const PrefixHit& hit, int spare_blocks);
  bool IsAboutToBeCached(const Sequence& sequence, std::span<const TokenId> prefix, int hit) const;
  bool TryResume(Sequence& sequence, int spare_blocks);
  void CountHit(Sequence& sequence);
  void StopLast();

  SchedulerOptions options_;
  CacheManager* cache_;
  Speculator* speculator_;
  Background* background_;
  const StepCost* cost_;
  const FaultIsolator* isolator_;
  EngineReport* report_;

  // Both in order.
  std::vector<Sequence*> running_;
  std::deque<Sequence*> waiting_;
  std::int64_t tickets_ = 0;
};

}  // namespace lockstep
