#pragma once

#include "executor/executor.h"
#include "server/backlog.h"
#include "server/caller.h"

namespace lockstep {

// Answers an orchestrator's probes without the engine's thread, so a busy server answers at once.
// Borrows both. I/O thread only.
class Probes {
 public:
  Probes(const Executor& executor, const Backlog& backlog)
      : executor_(executor), backlog_(backlog) {}

  // Whether requests should be sent here. It fails while the workers restart.
  void AnswerReadiness(const Caller& caller);
  // Whether the process should be left running. It passes while the workers restart, since streams
  // survive that.
  void AnswerLiveness(const Caller& caller);

 private:
  const Executor& executor_;
  const Backlog& backlog_;
  bool stalled_ = false;  // At the last probe.
};

}  // namespace lockstep
