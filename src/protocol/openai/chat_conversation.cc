#include "protocol/openai/chat_conversation.h"

#include <algorithm>
#include <set>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "base/json.h"
#include "protocol/chat/answer_format.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/custom_tools.h"
#include "protocol/chat/tool_set.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

ToolCall ReadChatToolCall(const Field& field) {
  ToolCall call;
  if (const Field id = field["id"]; id.is_string()) call.id = id.RequiredString();
  if (const Field custom = field["custom"]) {
    call.name = PastCallName(custom["name"].RequiredString());
    call.arguments = CustomArguments(custom["input"].RequiredString());
    return call;
  }
  const Field function = field["function"];
  call.name = PastCallName(function["name"].RequiredString());
  call.verbatim = &field.json();
  if (const Field arguments = function["arguments"]; arguments.is_string()) {
    call.arguments = arguments.RequiredString();
  } else if (arguments) {
    call.arguments = &arguments.json();
  }
  return call;
}

// A reply that refused has its text in `refusal`. Gateways pass Claude Code's system text on.
std::vector<ContentPart> ReadChatContent(const Field& message, bool newest_of_user,
                                         ToolSet& tools) {
  const std::string_view role = message["role"].ShortText();
  std::vector<ContentPart> content =
      ReadContent(message["content"], MediaIn(role, newest_of_user), &tools);
  const auto is_empty = [](const ContentPart& part) { return TextOf(part).empty(); };
  if (role == "assistant" && message["refusal"] && std::ranges::all_of(content, is_empty)) {
    return TextContent(message["refusal"].RequiredString());
  }
  if (role != "system") return content;
  for (ContentPart& part : content) {
    std::visit([](TextPart& own) { own.text = std::string(WithoutBillingHeader(own.text)); }, part);
  }
  return content;
}

Message ReadChatMessage(const Field& field, bool newest_of_user, ToolSet& tools) {
  Message message{.role = std::string(field["role"].ShortText()),
                  .content = ReadChatContent(field, newest_of_user, tools)};
  message.name = field["name"].String();
  message.tool_call_id = field["tool_call_id"].String();
  // Clients give reasoning under either name.
  message.reasoning = field[field["reasoning"] ? "reasoning" : "reasoning_content"].String();
  for (const Field& call : field["tool_calls"].Items(limit::kListItems)) {
    message.tool_calls.push_back(ReadChatToolCall(call));
  }
  return message;
}

// A chat completion checks `strict` for the tools that may be called.
ToolDefinition ReadChatTool(const Field& tool) {
  if (const Field custom = tool["custom"]) {
    return ReadCustomTool(custom["name"].RequiredString(), custom, custom["format"]["grammar"]);
  }
  const Field function = tool["function"];
  const Field strict = function["strict"];
  return {.name = function["name"].RequiredString(),
          .name_field = function["name"],
          .description = function["description"].String(),
          .parameters = function["parameters"],
          .strict = strict && strict.json().is_boolean() ? strict.Bool() : std::nullopt,
          .loading = ReadLoading(function["defer_loading"] ? function : tool)};
}

// Applies what `tool_choice` says of the prompt. A chat completion checks the rest of it.
void ChooseChatTools(const Field& choice, ToolSet tools, Conversation& conversation) {
  if (choice.is_string() && choice.String() == "none") {
    conversation.tool_choice.mode = ToolChoice::Mode::kNone;
  } else if (choice.is_object() && choice["type"].String() == "allowed_tools") {
    std::set<std::string_view> allowed;
    for (const Field& tool : choice["allowed_tools"]["tools"].Required().Items(limit::kListItems)) {
      allowed.insert(ReadChatToolReference(tool));
    }
    tools.RemoveIf([&](const std::string& name) { return !allowed.contains(name); });
    conversation.tools_restricted = true;
  } else if (choice.is_object()) {
    conversation.tool_choice.name = ReadChatToolReference(choice);
  }
  conversation.tools = std::move(tools).Finish(conversation.tool_choice, /*search=*/true);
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

std::string_view ReadChatToolReference(const Field& reference) {
  return reference[reference["custom"] ? "custom" : "function"]["name"].ShortText();
}

Conversation ReadConversation(const Field& body, const Field& messages) {
  Conversation conversation;
  ToolSet tools;
  for (const Field& tool : body["tools"].Items(limit::kListItems))
    tools.Declare(ReadChatTool(tool));
  const std::vector<Field> history = messages.Required().Items(limit::kListItems);
  const auto newest = std::find_if(history.rbegin(), history.rend(), [](const Field& message) {
    return message["role"].String() == "user" || message["role"].String() == "tool";
  });
  // This API has no media in results, so agents put those into a user's message after them.
  const bool is_own = newest != history.rend() && (*newest)["role"].String() == "user" &&
                      (newest + 1 == history.rend() || newest[1]["role"].String() != "tool");
  for (const Field& message : history) {
    const bool newest_of_user = is_own && &message == &*newest;
    conversation.messages.push_back(ReadChatMessage(message, newest_of_user, tools));
  }
  conversation.end = ReadPromptEnd(body);
  ChooseChatTools(body["tool_choice"], std::move(tools), conversation);
  conversation.reasoning_effort = ReadReasoningEffort(body["reasoning_effort"]);
  ReadTemplateFields(body, conversation);
  ExplainAnswerFormat(body["response_format"], conversation);
  return conversation;
}

}  // namespace lockstep
