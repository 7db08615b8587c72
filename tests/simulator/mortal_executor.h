#pragma once

#include <exception>
#include <functional>
#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "executor/executor.h"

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
  BatchResult Run(const Batch& batch) override { return Call(&Executor::Run, batch); }
  void Replay(std::span<const StateReplay> replays) override { Call(&Executor::Replay, replays); }
  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override {
    return Call(&Executor::Draft, entries);
  }

  bool lost() const override { return !alive_; }
  bool Resume(Seconds /*patience*/) override {
    if (is_back()) alive_ = start_();
    return !lost();
  }

 private:
  template <typename Result, typename Parameter, typename Argument>
  Result Call(Result (Executor::*method)(Parameter), const Argument& argument) {
    if (is_killed()) Kill();
    if (lost()) throw Interrupted("killed from outside");
    try {
      return (*alive_.*method)(argument);
    } catch (const std::exception&) {
      if (crashes()) Kill();
      throw;
    }
  }

  std::function<std::unique_ptr<Executor>()> start_;
  std::unique_ptr<Executor> alive_;
  ExecutorInfo info_;
};

}  // namespace lockstep::test
