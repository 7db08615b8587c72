#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "cache/cache_manager.h"
#include "draft/step_cost.h"
#include "engine/engine_options.h"
#include "engine/fault_isolator.h"
#include "engine/first_masks.h"
#include "engine/observer.h"
#include "engine/prefill_budget.h"
#include "engine/sequence.h"
#include "engine/slot_shares.h"
#include "engine/step_plan.h"
#include "engine/waiting_queue.h"

namespace lockstep {

// Decides what each step computes: by priority, then by fair shares (see SlotShares), then by
// arrival. Borrows all that it is given. Engine thread only.
//
// Every running sequence is in every step, unless its mask is late. The earliest of the most urgent
// running ones is never preempted and fits the cache alone, so some request always gets on. A draft
// preempts nothing, and a waiting request only a party that has more than its share.
class Scheduler {
 public:
  Scheduler(const SchedulerOptions& options, CacheManager& cache, const StepCost& cost,
            const FaultIsolator& isolator, EngineReport& report);

  std::span<Sequence* const> running() const { return running_; }
  int waiting() const { return waiting_.size(); }
  bool idle() const { return running_.empty() && waiting_.empty(); }

  void Add(Sequence& sequence);

  // Forgets `sequence`, which has ended, and releases or parks its cache.
  void Remove(Sequence& sequence);

  // Releases the cache of every running sequence, to be recomputed from its committed tokens.
  void StopAll();
  // The same for one running sequence, which counts as preempted.
  void Preempt(Sequence& sequence);

  // Begins a step's plan with one row for each running sequence, and preempts to make room.
  StepPlan PlanRunning();

  // How many rows the drafts of all spans may add to that plan.
  int RowsForDrafts() const;

  // Cuts the plan's drafts to the blocks that are free, and gives the remaining rows to prompts,
  // starting new ones. The plan then is empty only if every sequence that could run awaits a mask.
  void CompletePlan(StepPlan& plan);

  // The requests that have stopped running since the last call. Some may have started again.
  std::vector<RequestId> TakeStopped() { return std::exchange(stopped_, {}); }

  // Checks the order of both queues, and the shares.
  void Audit() const;

 private:
  Sequence* NextToStart() const;
  bool HasPrompts() const;
  void EnforceShares();
  StepPlan PlanOneRowEach();
  int MakeRoomForDrafts(StepPlan& plan);
  void Extend(PlannedSpan& span, PrefillBudget& budget);
  ClientId NextPrefillTurn(const StepPlan& plan) const;
  void Prefill(StepPlan& plan, PrefillBudget& budget, std::optional<ClientId> only);
  void Admit(StepPlan& plan, PrefillBudget& budget, std::optional<ClientId> only);
  bool MayStart(const Sequence& sequence) const;
  enum class Attempt { kStarted, kDeferred, kNoRoom };
  Attempt TryAdmit(Sequence& sequence, int spare_blocks);
  bool TryStart(Sequence& sequence, const PrefixHit& hit, int spare_blocks);
  bool IsAboutToBeCached(const Sequence& sequence, std::span<const TokenId> prefix, int hit) const;
  bool TryResume(Sequence& sequence, int spare_blocks);
  void CountHit(Sequence& sequence);
  void Stop(Sequence& sequence);

  SchedulerOptions options_;
  CacheManager* cache_;
  const StepCost* cost_;
  const FaultIsolator* isolator_;
  EngineReport* report_;

  std::vector<Sequence*> running_;  // By rank.
  WaitingQueue waiting_;
  SlotShares shares_{options_.max_num_seqs};
  FirstMasks first_masks_{options_.max_num_seqs};
  bool short_of_blocks_ = false;  // The last step could not start its next request.
  bool cache_ran_out_ = false;    // This step has preempted for blocks, and so starts no request.
  std::vector<RequestId> stopped_;
  ClientId prefill_turn_{};  // Who had the first claim on the last step's prefill.
  std::int64_t tickets_ = 0;
};

}  // namespace lockstep
