#include "server/telemetry/probes.h"

#include <optional>
#include <utility>

#include "base/log.h"

namespace lockstep {

void Probes::AnswerReadiness(const Caller& caller) {
  if (const auto health = executor_.health(); health.state != ExecutorHealth::State::kReady) {
    const bool recovering = health.state == ExecutorHealth::State::kRecovering;
    return caller.Fail({503, (recovering ? "The workers are restarting. " : "") + health.reason});
  }
  const std::optional<Seconds> stall = backlog_.Stall();
  const bool was_stalled = std::exchange(stalled_, stall.has_value());
  if (!stall) {
    return caller.Send({.content_type = "text/plain"});
  }
  const ApiError error{
      503, fmt::format("The engine has work, and has finished no step for {:.0f} s, which is "
                       "beyond --stall-timeout.",
                       stall->count())};
  if (!was_stalled) LogError("{}", error.message);
  caller.Fail(error);
}

void Probes::AnswerLiveness(const Caller& caller) {
  if (executor_.health().state != ExecutorHealth::State::kRecovering)
    return AnswerReadiness(caller);
  caller.Send({.content_type = "text/plain"});
}

}  // namespace lockstep
