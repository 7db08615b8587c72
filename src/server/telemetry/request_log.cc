#include "server/telemetry/request_log.h"

#include <algorithm>
#include <string>

#include <fmt/core.h>

#include "base/log.h"

namespace lockstep {

void RequestLog::Record(std::string_view id, const Request& request, int choices) const {
  if (!options.enabled) return;
  const SamplingOptions& sampling = request.sampling;
  LogInfo(
      "Received request {}: params: choices={}, prompt_tokens={}, max_tokens={}, seed={}, "
      "temperature={}, top_p={}, top_k={}, min_p={}, presence_penalty={}, frequency_penalty={}, "
      "repetition_penalty={}.",
      id, choices, request.prompt.tokens.size(), request.stopping.max_tokens,
      static_cast<std::int64_t>(sampling.seed), sampling.temperature, sampling.top_p,
      sampling.top_k, sampling.min_p, sampling.presence_penalty, sampling.frequency_penalty,
      sampling.repetition_penalty);

  std::string text;
  std::string ids;
  for (std::size_t i = 0; i < std::min(request.prompt.tokens.size(), options.max_length); ++i) {
    text += vocabulary.Bytes(request.prompt.tokens[i]);
    ids += fmt::format("{}{}", i == 0 ? "" : ", ", ToIndex(request.prompt.tokens[i]));
  }
  LogDebug("Request {} details: prompt: '{}', prompt_token_ids: [{}].", id,
           text.substr(0, options.max_length), ids);
}

}  // namespace lockstep
