#pragma once

#include <functional>
#include <memory>
#include <utility>

#include "executor/executor.h"
#include "executor/step.h"

namespace lockstep::test {

// An executor that dies as worker processes do, and comes back as a new one with nothing in memory.
class MortalExecutor final : public Executor {
 public:
  explicit MortalExecutor(std::function<std::unique_ptr<Executor>()> start)
      : start_(std::move(start)), alive_(start_()), info_(alive_->info()) {}

  // What chance decides: whether it is killed during a call, whether a call that throws crashes it,
  // and whether it is back yet.
  std::function<bool()> is_killed;
  std::function<bool()> crashes;
  std::function<bool()> is_back;

  void Kill() { alive_.reset(); }

  const ExecutorInfo& info() const override { return info_; }
  void Submit(Step step) override {
    CheckAlive();
    alive_->Submit(std::move(step));
  }
  void SubmitMasks(LateMasks masks) override {
    CheckAlive();
    alive_->SubmitMasks(std::move(masks));
  }
  StepResult Collect() override {
    CheckAlive();
    StepResult result;
    try {
      result = alive_->Collect();
    } catch (const StepFailed&) {
      if (crashes()) Kill();
      throw;
    }
    if (result.draft_error && crashes()) {
      Kill();
      throw StepFailed(StepStage::kDraft, *result.draft_error);
    }
    return result;
  }

  bool lost() const override { return !alive_; }
  bool Resume(Seconds /*patience*/) override {
    if (is_back()) alive_ = start_();
    return !lost();
  }

 private:
  void CheckAlive() {
    if (is_killed()) Kill();
    if (lost()) throw Interrupted("killed from outside");
  }

  std::function<std::unique_ptr<Executor>()> start_;
  std::unique_ptr<Executor> alive_;
  ExecutorInfo info_;
};

}  // namespace lockstep::test
