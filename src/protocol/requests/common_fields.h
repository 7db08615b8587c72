#pragma once

#include <optional>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/requests/field.h"
#include "protocol/requests/sampling_fields.h"

// Readers for the fields that every API spells alike. All of these throw RequestError.
namespace lockstep {

// `model`, if given, must be served.
void CheckModel(const Field& body, const ApiContext& context);
void CheckModelName(std::string_view model, const ApiContext& context);

// Reads all but `n`, `max_tokens`, `echo` and the log-probabilities, which each API has in its own
// way or not at all. Refuses fields that ask for what this server cannot do.
SamplingFields ReadSamplingFields(const Field& body, const ApiContext& context,
                                  const char* stop_field = "stop");

// Also reads what only completions and chat completions have: `n`, `logprob_token_ids` and
// `repetition_detection`.
SamplingFields ReadOpenAiSampling(const Field& body, const ApiContext& context);

// A number of alternatives, within --max-logprobs.
std::optional<int> ReadLogprobCount(const Field& field, const ApiContext& context);

}  // namespace lockstep
