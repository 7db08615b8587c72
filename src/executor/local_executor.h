#pragma once

#include <memory>
#include <optional>

#include "base/clock.h"
#include "executor/executor.h"
#include "executor/runner.h"
#include "executor/step.h"
#include "executor/step_runner.h"

namespace lockstep {

// Runs steps in this process and on the caller's thread, when their results are collected.
class LocalExecutor : public Executor {
 public:
  explicit LocalExecutor(std::unique_ptr<Runner> runner);
  // Borrows `runner`, and times its drafts by `clock`.
  explicit LocalExecutor(Runner& runner, Clock clock = SteadyNow);

  const ExecutorInfo& info() const override { return runner_->info(); }
  void Submit(Step step) override;
  void SubmitMasks(LateMasks masks) override;
  StepResult Collect() override;

 private:
  std::unique_ptr<Runner> owned_;
  Runner* runner_;
  StepRunner steps_;
  Step step_;
  std::optional<LateMasks> masks_;
};

}  // namespace lockstep
