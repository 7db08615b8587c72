#pragma once

#include <span>

#include "base/ids.h"
#include "engine/request.h"
#include "protocol/api_context.h"
#include "protocol/chat/message_builder.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/field.h"

// vLLM's extension of the Responses API that shows a client the messages as the model has them, and
// takes them back as a history.
namespace lockstep {

// Writes `input_messages` and `output_messages`: Harmony's messages for a model that speaks it, and
// otherwise the text and the tokens of each side.
void WriteResponseMessages(std::span<const TokenId> prompt, std::span<const TokenRecord> output,
                           const ApiContext& context, JsonWriter& json);

// Adds `previous_input_messages`, each in the form of Harmony or of chat. Instructions are left
// out, since each request brings its own. Throws RequestError.
void AddPreviousMessages(const Field& list, MessageBuilder& messages);

}  // namespace lockstep
