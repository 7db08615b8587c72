#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"
#include "protocol/api_context.h"
#include "protocol/generation.h"
#include "protocol/requests/field.h"
#include "protocol/responses/response_store.h"

// OpenAI's Responses API. Each throws Error.
namespace lockstep {

struct ResponsesRequest {
  Generation generation;
  // If set, the generation's reply is a stream that goes to this, and not to the client.
  std::shared_ptr<BackgroundResponse> background;
};

// POST /v1/responses.
ResponsesRequest ReadResponses(const Field& body, std::string_view request_id,
                               const ApiContext& context,
                               const std::shared_ptr<ResponseStore>& store);

// The error for a stream whose prompt does not fit, or nothing for any other. Its `code` is
// OpenAI's word and not the status, because only that makes Codex compact its history and go on.
std::optional<std::string> OverflowErrorBody(const RequestError& error, const Field& body);

// POST /v1/responses/input_tokens.
std::string CountResponseTokens(const Field& body, const ApiContext& context, ResponseStore& store);

// POST /v1/responses/compact, which would need a model that is trained for it.
[[noreturn]] void RefuseCompaction();

// GET /v1/responses/{id}.
std::string GetResponse(std::string_view id, ResponseStore& store);

// POST /v1/responses/{id}/cancel. A background response that has ended is returned as it is.
std::string CancelResponse(std::string_view id, ResponseStore& store);

// DELETE /v1/responses/{id}. It cancels a response that is running.
std::string DeleteResponse(std::string_view id, ResponseStore& store);

}  // namespace lockstep
