#include "protocol/responses/responses_input.h"

#include <algorithm>
#include <array>
#include <utility>

#include <fmt/format.h>

#include "protocol/chat/chat_fields.h"
#include "protocol/chat/custom_tools.h"
#include "protocol/requests/request_limits.h"
#include "protocol/responses/response_messages.h"

namespace lockstep {
namespace {

constexpr const char* kPreviousId = "previous_response_id";

// OpenAI's built-in tools that the client runs, with the member that holds a call's arguments.
constexpr std::array<std::pair<std::string_view, const char*>, 4> kClientRunTools{
    {{"shell", "action"},
     {"local_shell", "action"},
     {"computer", "action"},
     {"apply_patch", "operation"}}};

// OpenAI's servers leave these in a history. What came of them is in the messages that follow.
constexpr std::array<std::string_view, 12> kServerRecords{
    "web_search_call", "file_search_call", "image_generation_call", "code_interpreter_call",
    "mcp_call",        "mcp_list_tools",   "mcp_approval_request",  "mcp_approval_response",
    "program",         "program_output",   "multi_agent_call",      "multi_agent_call_output"};

std::string_view ItemType(const Field& item) { return item["type"].String().value_or("message"); }

bool IsUserItem(const Field& item) {
  return ItemType(item) == "message" && item["role"].String() == "user";
}

bool IsResultItem(const Field& item) { return ItemType(item).ends_with("_output"); }

// Another server's item may have only a summary, or only ciphertext, which is of no use here.
void AddReasoning(const Field& item, MessageBuilder& messages) {
  std::vector<Field> parts = item["content"].Items(limit::kListItems);
  if (parts.empty()) parts = item["summary"].Items(limit::kListItems);
  for (const Field& part : parts) messages.AddReasoning(part["text"].RequiredString());
}

}  // namespace

ResponsesInput::ResponsesInput(const Field& body, ResponseStore& store, ResponseSettings& settings,
                               Conversation& conversation)
    : tools_(body["tools"], settings),
      effort_(body["reasoning"]["effort"]),
      format_(body["text"]["format"]) {
  const Field previous = body["previous_input_messages"];
  if (const Field id = body[kPreviousId]) {
    if (!previous.Items(limit::kListItems).empty()) {
      id.Refuse("and `previous_input_messages` are two histories. Give one.");
    }
    Recall(id, store);
  }
  AddPreviousMessages(previous, messages_);

  const Field input = body["input"].Required();
  if (input.is_string()) {
    // vLLM's clients send an empty text to have the previous messages answered.
    const std::string& text = input.RequiredString();
    if (!text.empty() || !previous) messages_.AddContent("user", TextContent(text));
  } else if (!input.is_list()) {
    input.Refuse("must be a string or a list of items.");
  } else if (AddItems(input) && messages_.CanContinue()) {
    conversation.end = PromptEnd::kInsideLastMessage;
  }
  conversation.messages = std::move(messages_).Finish();
  conversation.messages_field = "input";
  conversation.reasoning_effort = ReadReasoningEffort(effort_);
  tools_.Finish(body, conversation);
}

// The stored messages already hold what the configuration's items said to the model.
void ResponsesInput::Recall(const Field& id, ResponseStore& store) {
  const auto previous = store.Get(id.ShortText(), kPreviousId);
  messages_ = MessageBuilder(previous->messages);
  if (!previous->configuration.empty()) {
    recalled_configuration_ = ParseJson(previous->configuration);
    for (const Field& step : Field(&recalled_configuration_, kPreviousId).Elements()) {
      Configure(step["item"], *step["late"].Bool());
    }
  }
  const Json body = ParseJson(previous->body);
  AddItems(Field(&body, kPreviousId)["output"]);
}

// Returns whether the last item is the assistant's text or reasoning, and is marked as unfinished.
bool ResponsesInput::AddItems(const Field& list) {
  const std::vector<Field> items = list.Items(limit::kListItems);
  const auto newest = std::find_if(items.rbegin(), items.rend(), [](const Field& item) {
    return IsUserItem(item) || IsResultItem(item);
  });
  // Some agents put a result's media into a user's message after it.
  const bool is_own = newest != items.rend() && IsUserItem(*newest) &&
                      (newest + 1 == items.rend() || !IsResultItem(newest[1]));
  for (const Field& item : items) AddItem(item, is_own && &item == &*newest);
  if (items.empty()) return false;
  const std::string_view type = ItemType(items.back());
  const auto status = items.back()["status"].String();
  return (type == "message" || type == "reasoning") &&
         (status == "in_progress" || status == "incomplete");
}

void ResponsesInput::AddItem(const Field& item, bool newest_of_user) {
  const std::string_view type = ItemType(item);
  if (type == "message") {
    const std::string_view role = item["role"].ShortText();
    messages_.AddContent(role == "developer" ? "system" : role,
                         ReadContent(item["content"].Required(), MediaIn(role, newest_of_user)));
  } else if (type == "agent_message") {
    const std::vector<ContentPart> parts = ReadContent(item["content"].Required(), Media::kNote);
    messages_.AddContent("user", TextContent(JoinTexts(parts, "")));
  } else if (type == "reasoning") {
    AddReasoning(item, messages_);
  } else if (type == "function_call") {
    AddCall(item, ReadFunctionReference(item), ReadArgumentsText(item["arguments"]));
  } else if (type == "custom_tool_call") {
    AddCall(item, ReadFunctionReference(item), CustomArguments(item["input"].RequiredString()));
  } else if (type == "tool_search_call") {
    AddCall(item, kToolSearch, ReadArgumentsText(item["arguments"]));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    AddResult(item, ReadContent(item["output"], Media::kNote));
  } else if (type == "tool_search_output") {
    AddResult(item, Configure(item, messages_.HasReply()));
  } else if (type == "additional_tools" || type == "configuration_update") {
    std::vector<ContentPart> note = Configure(item, messages_.HasReply());
    if (!note.empty()) messages_.AddContent("system", std::move(note));
  } else if (type == "compaction" || type == "context_compaction") {
    messages_.AddContent("user", TextContent("[Earlier messages are left out here, because another "
                                             "server has compacted them.]"));
  } else if (type == "item_reference") {
    item.Refuse("refers to an item by its id. Send the item itself, as with `\"store\": false`.");
  } else if (!AddBuiltIn(item, type) && std::ranges::count(kServerRecords, type) == 0) {
    item.Refuse("has the type {}, which this server does not support. Leave it out.", Quote(type));
  }
}

void ResponsesInput::AddCall(const Field& item, std::string_view name, std::string arguments) {
  last_call_id_ = item[item["call_id"] ? "call_id" : "id"].String().value_or("");
  messages_.AddCall(
      {.id = last_call_id_, .name = PastCallName(name), .arguments = std::move(arguments)});
}

// A result that has no id of a call is taken to answer the last one.
void ResponsesInput::AddResult(const Field& item, std::vector<ContentPart> content) {
  const std::string last = std::exchange(last_call_id_, "");
  messages_.AddResult(item["call_id"].String().value_or(last), std::move(content));
}

// Adds a call of one of kClientRunTools, or its result, as that of a function with the tool's name.
bool ResponsesInput::AddBuiltIn(const Field& item, std::string_view type) {
  for (const auto& [tool, arguments] : kClientRunTools) {
    if (type == fmt::format("{}_call", tool)) {
      AddCall(item, tool, ReadArgumentsText(item[arguments]));
      return true;
    }
    if (type != fmt::format("{}_call_output", tool)) continue;
    const Field output = item[item["output"] ? "output" : "status"];
    const ContentPart result = tool == "computer" ? ReadMedia(output, "image", Media::kNote)
                                                  : TextPart{ReadArgumentsText(output)};
    AddResult(item, {result});
    return true;
  }
  return false;
}

// Applies an item that changes the tools or the settings, and returns what the model is told of it.
std::vector<ContentPart> ResponsesInput::Configure(const Field& item, bool late) {
  configuration_ += fmt::format(R"({}{{"late":{},"item":{}}})", configuration_.empty() ? "" : ",",
                                late, item.Dump());
  const std::string_view type = ItemType(item);
  if (type == "tool_search_output") return TextContent(tools_.Load(item["tools"]));
  if (type == "additional_tools") return tools_.Add(item["tools"].Required(), late);
  if (const Field effort = item["reasoning"]["effort"]) effort_ = effort;
  if (const Field format = item["text"]["format"]) format_ = format;
  if (!item["tools"]) return {};
  // Each update looks at every tool.
  constexpr int kMostToolUpdates = 1024;
  if (++updates_ > kMostToolUpdates) {
    item.Refuse("is one update of the tools too many; the limit is {}.", kMostToolUpdates);
  }
  return tools_.Update(item["tools"], late);
}

}  // namespace lockstep
