#pragma once

#include <string>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"

// Anthropic's Messages API. Both throw Error.
namespace lockstep {

// POST /v1/messages.
Generation ReadMessages(const Field& body, std::string_view request_id, const ApiContext& context);

// POST /v1/messages/count_tokens.
std::string CountMessageTokens(const Field& body, const ApiContext& context);

}  // namespace lockstep
