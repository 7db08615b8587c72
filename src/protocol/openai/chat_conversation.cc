#include "protocol/openai/chat_conversation.h"

#include <string>

#include "base/json.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

ToolCall ReadChatToolCall(const Field& field) {
  const Field function = field["function"];
  ToolCall call{.name = function["name"].RequiredString(), .verbatim = &field.json()};
  if (const Field id = field["id"]; id.is_string()) call.id = id.RequiredString();
  if (const Field arguments = function["arguments"]; arguments.is_string()) {
    call.arguments = arguments.RequiredString();
  } else if (arguments) {
    call.arguments = &arguments.json();
  }
  return call;
}

Message ReadChatMessage(const Field& field) {
  Message message{.role = std::string(field["role"].ShortText()),
                  .content = ReadContent(field["content"])};
  message.name = field["name"].String();
  message.tool_call_id = field["tool_call_id"].String();
  // Clients give reasoning under either name.
  message.reasoning = field[field["reasoning"] ? "reasoning" : "reasoning_content"].String();
  for (const Field& call : field["tool_calls"].Items(limit::kListItems)) {
    message.tool_calls.push_back(ReadChatToolCall(call));
  }
  return message;
}

// The description and `strict` reach the template within the client's own object, whatever their
// types. A chat completion checks `strict` for the tools that may be called.
ToolDefinition ReadChatTool(const Field& tool) {
  const Field function = tool["function"];
  const Field description = function["description"];
  const Field strict = function["strict"];
  return {.name = function["name"].RequiredString(),
          .name_field = function["name"],
          .description = description.is_string() ? description.String() : std::nullopt,
          .parameters = function["parameters"],
          .strict = strict && strict.json().is_boolean() ? strict.Bool() : std::nullopt,
          .verbatim = &tool.json()};
}

PromptEnd ReadPromptEnd(const Field& body) {
  const bool continues = body["continue_final_message"].Bool().value_or(false);
  const bool opens_reply = body["add_generation_prompt"].Bool().value_or(!continues);
  if (continues && opens_reply) {
    body["continue_final_message"].Refuse("and `add_generation_prompt` cannot both be true.");
  }
  if (continues) return PromptEnd::kInsideLastMessage;
  return opens_reply ? PromptEnd::kOpensReply : PromptEnd::kClosed;
}

}  // namespace

Conversation ReadConversation(const Field& body, const Field& messages) {
  Conversation conversation;
  for (const Field& message : messages.Required().Items(limit::kListItems)) {
    conversation.messages.push_back(ReadChatMessage(message));
  }
  conversation.end = ReadPromptEnd(body);
  for (const Field& tool : body["tools"].Items(limit::kListItems)) {
    conversation.tools.push_back(ReadChatTool(tool));
  }
  if (const Field choice = body["tool_choice"]; choice.is_string() && choice.String() == "none") {
    conversation.tool_choice.mode = ToolChoice::Mode::kNone;
  }
  conversation.reasoning_effort = ReadReasoningEffort(body["reasoning_effort"]);
  ReadTemplateFields(body, conversation);
  return conversation;
}

}  // namespace lockstep
