#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"
#include "protocol/responses/response_store.h"

// OpenAI's Responses API. Each throws Error.
namespace lockstep {

// POST /v1/responses.
Generation ReadResponses(const Field& body, std::string_view request_id, const ApiContext& context,
                         const std::shared_ptr<ResponseStore>& store);

// DELETE /v1/responses/{id}.
std::string DeleteResponse(std::string_view id, ResponseStore& store);

}  // namespace lockstep
