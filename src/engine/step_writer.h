#pragma once

#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "cache/cache_manager.h"
#include "engine/step_plan.h"
#include "executor/step.h"

namespace lockstep {

// Turns plans into steps for the executor. It knows what the executor remembers, and says only what
// is new. Engine thread only.
class StepWriter {
 public:
  // Adds a replay to the next step. Its slots count as written from now on, since that step does it
  // before anything else.
  void Defer(StateReplay replay) { replays_.push_back(std::move(replay)); }

  // Returns a step that brings the executor up to date for `plan`, and asks for its neural drafts.
  // `stopped` are the requests that have stopped running since the last call.
  Step Begin(const StepPlan& plan, std::span<const RequestId> stopped);

  // Adds the model's run to that step, or to an empty one that follows it.
  static void AddRun(const StepPlan& plan, CacheManager& cache, Step& step);

  // Returns what follows a run whose masks were not known when it was added.
  static LateMasks MasksOf(const StepPlan& plan);

  // Reports that the executor has done the replays of the last step that was begun.
  void OnReplayed() { replays_in_flight_ = false; }

  // Makes the next step have the executor forget all requests, after a failure or a loss.
  // Returns whether a replay was left undone, so that recurrent state cannot be trusted.
  bool Reset();

 private:
  std::unordered_map<RequestId, int> tokens_sent_;  // For each request that the executor remembers.
  std::vector<StateReplay> replays_;
  bool replays_in_flight_ = false;
  bool release_all_ = true;  // Another engine may have used the executor before.
};

}  // namespace lockstep
