#pragma once

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// The schema of an output's format, wherever the API has that. It may be absent, or JSON in a
// string.
Field SchemaIn(const Field& format);

// If the model must choose between a call and an answer in JSON, tells it of that format in the
// first system message. It would otherwise try to answer in prose, which the grammar forbids, and
// then often call a tool again. It also keeps the format in the conversation. `format` is the API's
// field for the format of the output, and may be absent. Call this once the conversation is
// complete. Throws RequestError.
void ExplainAnswerFormat(const Field& format, Conversation& conversation);

}  // namespace lockstep
