#pragma once

#include <string_view>

#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

namespace lockstep {

// Reads the fields of a chat completion that decide its prompt, which /tokenize takes too. Of
// `tool_choice` it reads only what can do that. Borrows from the body, and throws RequestError.
Conversation ReadConversation(const Field& body, const Field& messages);

// The same where `messages` is the body's own field, and not one conversation of a batch.
inline Conversation ReadConversation(const Field& body) {
  return ReadConversation(body, body["messages"]);
}

// The name of the function or custom tool that a `tool_choice` refers to. Throws RequestError.
std::string_view ReadChatToolReference(const Field& reference);

}  // namespace lockstep
