#pragma once

#include <string_view>

#include "protocol/api_context.h"
#include "protocol/field.h"
#include "protocol/generation.h"

namespace lockstep {

// POST /v1/chat/completions. Throws Error.
Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context);

}  // namespace lockstep
