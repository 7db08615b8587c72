#pragma once

#include <exception>
#include <memory>
#include <span>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/clock.h"
#include "cache/cache_manager.h"
#include "draft/drafter.h"
#include "draft/step_cost.h"
#include "engine/background.h"
#include "engine/engine_options.h"
#include "engine/fault_isolator.h"
#include "engine/observer.h"
#include "engine/publisher.h"
#include "engine/request.h"
#include "engine/scheduler.h"
#include "engine/sequence.h"
#include "engine/speculator.h"
#include "engine/step_writer.h"
#include "executor/executor.h"
#include "executor/runner.h"
#include "text/vocabulary.h"

namespace lockstep {

// What an engine works with beside its executor. A simulation brings its own.
struct EngineServices {
  std::vector<std::unique_ptr<Drafter>> lookups;
  std::unique_ptr<Background> background = CreateBackgroundThreads();
  Clock clock = SteadyNow;
  Observer observer;  // May be null.
};

// The engine without its thread: all state, and the step that advances it. One thread only.
//
// Between steps, each sequence's cache holds a prefix of its committed tokens and nothing else.
class EngineCore {
 public:
  // Borrows the executor and the vocabulary.
  EngineCore(Executor& executor, const Vocabulary& vocabulary, EngineOptions options,
             EngineServices services);

  bool idle() const { return sequences_.empty(); }

  // `request` is valid, and no live request has `id`. If it is resumable its cache is parked when
  // it ends, and the next request with `id` must be resumable and continue it, until Release.
  // Throws, and changes nothing, if there is no memory for the request.
  void Add(RequestId id, Request request, Listener listener, Seconds arrived);

  // Reports a request that could not be added as failed, and returns its end.
  Finish Refuse(RequestId id, const std::exception& cause);

  // Ends the request, if it is live. Its listener has had the last update when this returns.
  void Cancel(RequestId id);
  void CancelAll();

  // Frees the parked cache of a resumable request that is over and has no live segment, and
  // reports the chunks that never ran as finished, for these reasons.
  void Release(RequestId id, std::span<const FinishReason> unrun);

  // Plans a step, has the executor run it, and commits its tokens. A step that fails commits
  // nothing.
  //
  // With asynchronous scheduling, listeners hear of those tokens while the device runs the next
  // step, or at once if something else would have to be waited for first.
  void Step();

  // Tells the observer and the listeners all that they have not heard yet.
  void Flush();

  // Checks every invariant. Its time is linear in the size of the cache.
  void Audit() const;

 private:
  StepPlan Plan();
  BatchResult Execute(StepPlan& plan);
  StepResult RoundTrip(lockstep::Step step, StepPlan& plan);
  void DropUnmasked(StepPlan& plan, BatchResult& samples);
  void Commit(const PlannedSpan& span, std::span<Sample> samples);
  void Trim(const StepPlan& plan);
  void Recover(const StepPlan& plan, const std::exception& error);
  void AwaitExecutor();
  void EndEarly(Sequence& sequence, Finish finish);
  bool PublishingMayWait() const;
  bool MasksOverlap() const;
  void Retire(Sequence& sequence);
  void Publish() noexcept;

  Executor* executor_;
  const Vocabulary* vocabulary_;
  EngineOptions options_;
  Clock clock_;
  std::unique_ptr<Background> background_;

  Publisher publisher_;
  CacheManager cache_;
  StepCost cost_;
  Speculator speculator_;
  FaultIsolator isolator_;
  Scheduler scheduler_;
  StepWriter writer_;
  // The live requests, and those whose last update has yet to be published.
  std::unordered_map<RequestId, Sequence> sequences_;
  std::unordered_set<RequestId> parked_;  // Between segments, whether or not evicted.
  std::vector<Sequence*> constrained_;    // Those with a grammar.
  StepPlan unpublished_;                  // The last step, until it is published.
  std::vector<RequestId> cancelled_;      // These end as soon as no step is under way.
};

}  // namespace lockstep
