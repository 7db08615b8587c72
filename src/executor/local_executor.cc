#include "executor/local_executor.h"

#include <exception>
#include <utility>

namespace lockstep {

LocalExecutor::LocalExecutor(std::unique_ptr<Runner> runner)
    : owned_(std::move(runner)), runner_(owned_.get()), steps_(*runner_) {}

LocalExecutor::LocalExecutor(Runner& runner, Clock clock)
    : runner_(&runner), steps_(runner, std::move(clock)) {}

void LocalExecutor::Submit(Step step) {
  step_ = std::move(step);
  masks_.reset();
}

void LocalExecutor::SubmitMasks(LateMasks masks) { masks_ = std::move(masks); }

StepResult LocalExecutor::Collect() {
  try {
    return steps_.Run(step_, [this] { return std::move(masks_.value()); });
  } catch (const std::exception& error) {
    throw StepFailed(steps_.stage(), error.what());
  }
}

}  // namespace lockstep
