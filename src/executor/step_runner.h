#pragma once

#include <functional>
#include <span>
#include <unordered_map>

#include "base/clock.h"
#include "executor/executor.h"
#include "executor/remembered_request.h"
#include "executor/runner.h"
#include "executor/step.h"

namespace lockstep {

// Carries out steps on one rank: it remembers the running requests, and turns each step into calls
// of a Runner. One thread at a time.
class StepRunner {
 public:
  // Hears of a stage just before it begins, perhaps more than once, so that a crash can be
  // attributed.
  using StageListener = std::function<void(StepStage)>;

  // Borrows `runner`.
  explicit StepRunner(Runner& runner, Clock clock = SteadyNow, StageListener on_stage = {});

  // Moves parts out of `step`. Throws what the runner throws. A drafter's failure is only reported
  // in the result, unless it is a RankFault. If the step has `masks_follow` set, `await_masks` is
  // called at most once.
  StepResult Run(Step& step, const std::function<LateMasks()>& await_masks);

  // Frees what the last step built. A rank does so once it has answered, while the engine works.
  void Tidy() { batch_.entries.clear(); }

  // The stage that the last step had reached. Its bookkeeping counts as part of the model's run.
  StepStage stage() const { return stage_; }

 private:
  void Enter(StepStage stage);
  void Remember(Step& step);
  void Draft(const Step& step, StepResult& result);
  BatchResult RunModel(Step& step, const std::function<LateMasks()>& await_masks);
  void ApplyMasks(const Step& step, const LateMasks& masks, std::span<SampleSpec> specs) const;

  Runner* runner_;
  Clock clock_;
  StageListener on_stage_;
  StepStage stage_ = StepStage::kRun;
  std::unordered_map<RequestId, RememberedRequest> requests_;
  Batch batch_;
};

}  // namespace lockstep
