#pragma once

#include <utility>

#include "executor/executor.h"
#include "executor/step.h"

namespace lockstep::check {

// Lends an executor to an engine that is not to know of its neural drafter.
class HiddenDrafter final : public Executor {
 public:
  explicit HiddenDrafter(Executor& executor) : executor_(executor), info_(executor.info()) {
    info_.drafter.reset();
  }

  const ExecutorInfo& info() const override { return info_; }
  void Submit(Step step) override { executor_.Submit(std::move(step)); }
  void SubmitMasks(LateMasks masks) override { executor_.SubmitMasks(std::move(masks)); }
  StepResult Collect() override { return executor_.Collect(); }
  bool lost() const override { return executor_.lost(); }
  bool Resume(Seconds patience) override { return executor_.Resume(patience); }
  ExecutorHealth health() const override { return executor_.health(); }

 private:
  Executor& executor_;
  ExecutorInfo info_;
};

}  // namespace lockstep::check
