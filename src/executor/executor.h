#pragma once

#include <string>

#include "base/clock.h"
#include "base/error.h"
#include "executor/executor_info.h"

namespace lockstep {

struct Step;  // See executor/step.h.
struct LateMasks;
struct StepResult;

// The parts of a step that use the device, in the order in which they run.
enum class StepStage { kReplay, kDraft, kRun };

// A step failed in `stage`, perhaps because of what it held. The stages before that were done.
class StepFailed : public Error {
 public:
  StepFailed(StepStage stage, const std::string& cause) : Error("{}", cause), stage_(stage) {}

  StepStage stage() const { return stage_; }

 private:
  StepStage stage_;
};

// A step was cut short, or never began, for a reason that has nothing to do with what it held.
class Interrupted : public Error {
 public:
  using Error::Error;
};

struct ExecutorHealth {
  enum class State { kReady, kRecovering, kFailed };  // The last is final.

  State state = State::kReady;
  int restarts = 0;    // Those that succeeded.
  std::string reason;  // Unless it is ready.
};

// The engine's only way to the model: plain values in, tokens and scores out. It remembers each
// running request, so a step says only what is new. One thread at a time.
//
// A Submit is followed by a Collect, and the caller is free to work in between. If a call throws,
// or the caller abandons the step by submitting another, the slots that the step was to write are
// undefined, and so is what the executor remembers until a step has `release_all` set.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const ExecutorInfo& info() const = 0;

  // Hands a step to the device, without waiting for it.
  virtual void Submit(Step step) = 0;

  // Completes a submitted step that has `masks_follow` set, and no other.
  virtual void SubmitMasks(LateMasks masks) = 0;

  // Waits for the result of the submitted step.
  virtual StepResult Collect() = 0;

  // Whether the executor has lost every slot. That can happen during a step, which then throws, or
  // between two. Until Resume succeeds, steps throw Interrupted.
  virtual bool lost() const { return false; }

  // Waits that long at most for a lost executor to work again, with every slot undefined. Throws
  // Error if it never will.
  virtual bool Resume(Seconds /*patience*/) { return true; }

  // Any thread may ask, at any time.
  virtual ExecutorHealth health() const { return {}; }
};

}  // namespace lockstep
