#pragma once

#include <cstdint>
#include <optional>

#include "protocol/api_context.h"
#include "protocol/field.h"
#include "protocol/generation.h"

// The request fields that OpenAI's routes share. All of these throw RequestError.
namespace lockstep {

// `model`, if given, must be served.
void CheckModel(const Field& body, const ApiContext& context);
void CheckModelName(std::string_view model, const ApiContext& context);

// Reads how to sample and where to stop: all but the prompts, `max_tokens` and log-probabilities.
// Refuses fields that ask for what this server cannot do.
GenerationSpec ReadGenerationFields(const Field& body, const ApiContext& context);

// `echo` may repeat only so many bytes, over all choices.
void CheckEchoSize(const Field& body, std::int64_t bytes);

std::optional<int> ReadAtLeast(const Field& field, int least);

// A number of alternatives, within --max-logprobs.
std::optional<int> ReadLogprobCount(const Field& field, const ApiContext& context);

}  // namespace lockstep
