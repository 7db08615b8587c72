#include "server/telemetry/probes.h"

#include <charconv>
#include <optional>
#include <utility>

#include "base/log.h"
#include "server/http/query.h"

namespace lockstep {
namespace {

Seconds ReadProbeTimeout(std::string_view query) {
  const std::string_view text = QueryParameter(query, "timeout_s").value_or("20");
  double seconds = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), seconds);
  if (end == text.data() + text.size() && seconds > 0) return Seconds(seconds);
  throw RequestError("timeout_s", "timeout_s must be a number of seconds above 0.");
}

}  // namespace

void Probes::AnswerReadiness(const Caller& caller) {
  if (const auto health = services_.executor.health();
      health.state != ExecutorHealth::State::kReady) {
    const bool recovering = health.state == ExecutorHealth::State::kRecovering;
    return caller.Fail({503, (recovering ? "The workers are restarting. " : "") + health.reason});
  }
  const std::optional<Seconds> stall =
      services_.backlog.Stall(services_.backlog.options().stall_timeout);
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
  if (services_.executor.health().state != ExecutorHealth::State::kRecovering)
    return AnswerReadiness(caller);
  caller.Send({.content_type = "text/plain"});
}

void Probes::AnswerGeneration(std::string_view query, const Caller& caller) {
  if (const auto stall = services_.backlog.Stall(ReadProbeTimeout(query))) {
    return caller.Fail(
        {503,
         fmt::format("The engine has finished no step for {:.1f} s, which is beyond timeout_s.",
                     stall->count())});
  }
  const bool ready = services_.executor.health().state == ExecutorHealth::State::kReady;
  ready&& services_.backlog.size() == 0 ? Generate(caller) : AnswerReadiness(caller);
}

void Probes::Generate(const Caller& caller) {
  Request request{.stopping = {.max_tokens = 1}, .num_speculative_tokens = 0};
  request.prompt.tokens = {TokenId{0}};
  services_.engine.Submit(std::move(request), [caller](const Update& update) {
    if (!update.finish) return;
    if (update.finish->reason == FinishReason::kError)
      return caller.Fail({503, update.finish->error});
    caller.Send({.content_type = "text/plain"});
  });
  services_.backlog.Add();
}

}  // namespace lockstep
