#pragma once

#include <cstdint>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// POST /v1/chat/completions. Throws Error.
Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context);

// POST /v1/chat/completions/batch, whose `messages` is a list of conversations. Throws Error.
Generation ReadChatBatch(const Field& body, std::string_view request_id, const ApiContext& context);

// A batch's other fields are read again for each conversation. This is how many bytes that adds to
// the body.
std::int64_t RepeatedBatchBytes(const Field& body);

}  // namespace lockstep
