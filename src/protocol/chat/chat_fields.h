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

class ToolSet;

// What becomes of an image or a file, which no model that is served can read.
enum class Media { kRefuse, kNote };

// Media are refused where their sender can still take them out: in instructions, and in the newest
// message of the user. Anywhere else they are part of a history, which an error would block for
// good.
Media MediaIn(std::string_view role, bool newest_of_user);

// The note that stands for a part of that `type`. Refuses a type that is not one of media.
ContentPart ReadMedia(const Field& part, std::string_view type, Media media);

// A string, or a list of parts as OpenAI spells them. If there are `tools`, a part may load one.
std::vector<ContentPart> ReadContent(const Field& content, Media media, ToolSet* tools = nullptr);

// A system text without the line in which Claude Code hashes its request, which would defeat the
// prefix cache.
std::string_view WithoutBillingHeader(std::string_view text);

// The name in a past call. A model may have written anything there, so one that is too long is cut.
std::string PastCallName(std::string_view name);

// A past call's arguments as text, which unlike a value can outlive the body. They may be broken.
std::string ReadArgumentsText(const Field& arguments);

// Reads a tool's `defer_loading`.
ToolDefinition::Loading ReadLoading(const Field& tool);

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
