#pragma once

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// Reads the fields of a chat completion that decide its prompt, which /tokenize takes too. Of
// `tool_choice` only "none" can do that, so other values are left unread. Borrows from the body,
// and throws RequestError.
Conversation ReadConversation(const Field& body, const Field& messages);

// The same where `messages` is the body's own field, and not one conversation of a batch.
inline Conversation ReadConversation(const Field& body) {
  return ReadConversation(body, body["messages"]);
}

}  // namespace lockstep
