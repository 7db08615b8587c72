#pragma once

#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// POST /v1/chat/completions. Throws Error.
Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context);

}  // namespace lockstep
