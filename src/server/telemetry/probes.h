#pragma once

#include <string_view>

#include "server/call_services.h"
#include "server/caller.h"

namespace lockstep {

// Answers an orchestrator's probes without the engine's thread, so a busy server answers at once.
// I/O thread only.
class Probes {
 public:
  explicit Probes(const CallServices& services) : services_(services) {}

  // Whether requests should be sent here. It fails while the workers restart.
  void AnswerReadiness(const Caller& caller);
  // Whether the process should be left running. It passes while the workers restart, since streams
  // survive that.
  void AnswerLiveness(const Caller& caller);
  // Whether the model runs. An idle engine proves that by computing a token, and a busy one by
  // having finished a step within the `timeout_s` of `query`. So at most one probe is ever computed
  // at a time. Throws RequestError.
  void AnswerGeneration(std::string_view query, const Caller& caller);

 private:
  void Generate(const Caller& caller);

  const CallServices services_;
  bool stalled_ = false;  // At the last probe.
};

}  // namespace lockstep
