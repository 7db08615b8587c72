#pragma once

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// Reads `system`, `messages`, `tools` and `tool_choice` as Anthropic spells them. A last message of
// the assistant's is continued. Throws RequestError.
Conversation ReadAnthropicConversation(const Field& body);

}  // namespace lockstep
