#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "protocol/chat/chat_request.h"
#include "protocol/chat/conversation.h"
#include "protocol/requests/field.h"

// Readers for what chat completions, Responses and Messages spell alike. All of these throw
// RequestError.
namespace lockstep {

// A string, or a list of parts as OpenAI spells them.
std::vector<ContentPart> ReadContent(const Field& content);

// A tool that has its `description` and `strict` beside its `name`. The model calls it `name`.
ToolDefinition ReadFlatTool(std::string name, const Field& tool, const Field& parameters);

// `word` is none, auto or required, and the client wrote it at `choice`.
ToolChoice::Mode ReadToolChoiceMode(std::string_view word, const Field& choice);

std::optional<std::string_view> ReadReasoningEffort(const Field& field);

// Reads vLLM's `documents`, `chat_template_kwargs` and `chat_template`.
void ReadTemplateFields(const Field& body, Conversation& conversation);

// Reads vLLM's `include_reasoning`, `thinking_token_budget` and `add_special_tokens`. A budget that
// `request` already has is kept.
void ReadChatExtensions(const Field& body, ChatRequest& request);

}  // namespace lockstep
