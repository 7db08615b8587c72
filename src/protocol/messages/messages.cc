#include "protocol/messages/messages.h"

#include <utility>
#include <vector>

#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/chat/message_builder.h"
#include "protocol/messages/messages_format.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::string_view TypeOf(const Field& object) { return object["type"].ShortText(); }

std::vector<Field> Blocks(const Field& content) {
  if (content && !content.is_list()) content.Refuse("must be a string or a list of blocks.");
  return content.Items(limit::kListItems);
}

std::string_view BlockText(const Field& block) {
  const std::string_view type = TypeOf(block);
  if (type == "text") return block["text"].RequiredString();
  if (type == "tool_reference") return block["tool_name"].ShortText();
  block.Refuse("has the type {}, but only text is supported here.", Quote(type));
}

ContentPart ReadBlock(const Field& block) { return TextPart{std::string(BlockText(block))}; }

void AddSystem(const Field& content, MessageBuilder& messages) {
  std::string text;
  if (content.is_string()) {
    text = content.RequiredString();
  } else {
    for (const Field& block : Blocks(content)) {
      // Claude Code's billing header has a hash of the request, which would defeat the prefix
      // cache.
      const std::string_view part = BlockText(block);
      if (!part.starts_with("x-anthropic-billing-header")) text += part;
    }
  }
  if (!text.empty()) messages.AddContent("system", TextContent(text));
}

// No template prints `is_error`, so the text says it.
std::vector<ContentPart> ReadResultContent(const Field& result) {
  const Field content = result["content"];
  const bool is_error = result["is_error"].Bool().value_or(false);
  std::vector<ContentPart> parts;
  if (content.is_string()) {
    parts = TextContent(content.RequiredString());
  } else {
    for (const Field& block : Blocks(content)) parts.push_back(ReadBlock(block));
  }
  if (!is_error) return parts;
  if (parts.empty()) parts.emplace_back(TextPart{});
  std::visit([](TextPart& first) { first.text.insert(0, "Error: "); }, parts.front());
  return parts;
}

// Results go first, since templates expect them straight after their calls.
void AddUserBlocks(const Field& content, MessageBuilder& messages) {
  std::vector<ContentPart> parts;
  for (const Field& block : Blocks(content)) {
    if (TypeOf(block) == "tool_result") {
      messages.AddResult(block["tool_use_id"].ShortText(), ReadResultContent(block));
    } else {
      parts.push_back(ReadBlock(block));
    }
  }
  if (!parts.empty()) messages.AddContent("user", std::move(parts));
}

ToolCall ReadToolUseBlock(const Field& block) {
  const Field input = block["input"];
  if (input && !input.is_object()) input.Refuse("must be an object.");
  ToolCall call{.id = std::string(block["id"].ShortText()),
                .name = std::string(block["name"].ShortText()),
                .arguments = "{}"};
  if (input) call.arguments = &input.json();
  return call;
}

void AddAssistantBlocks(const Field& content, MessageBuilder& messages) {
  for (const Field& block : Blocks(content)) {
    const std::string_view type = TypeOf(block);
    if (type == "thinking") {
      messages.AddReasoning(block["thinking"].RequiredString());
    } else if (type == "tool_use") {
      messages.AddCall(ReadToolUseBlock(block));
    } else if (type != "redacted_thinking") {
      messages.AddContent("assistant", TextContent(BlockText(block)));
    }
  }
}

MessageBuilder ReadAnthropicMessages(const Field& body) {
  MessageBuilder messages;
  AddSystem(body["system"], messages);
  for (const Field& message : body["messages"].Required().Items(limit::kListItems)) {
    const std::string_view role = message["role"].ShortText();
    const Field content = message["content"].Required();
    if (role == "system") {
      AddSystem(content, messages);
    } else if (role != "user" && role != "assistant") {
      message["role"].Refuse("must be user, assistant or system, not {}.", Quote(role));
    } else if (content.is_string()) {
      messages.AddContent(role, TextContent(content.RequiredString()));
    } else {
      role == "user" ? AddUserBlocks(content, messages) : AddAssistantBlocks(content, messages);
    }
  }
  return messages;
}

std::vector<ToolDefinition> ReadAnthropicTools(const Field& list) {
  std::vector<ToolDefinition> tools;
  for (const Field& tool : list.Items(limit::kListItems)) {
    if (const auto type = tool["type"].String(); type && type != "custom") {
      tool.Refuse("is the built-in tool {}, which this server lacks. Leave it out.", Quote(*type));
    }
    std::string name(ReadToolName(tool["name"]));
    tools.push_back(ReadFlatTool(std::move(name), tool, tool["input_schema"].Required()));
  }
  return tools;
}

// "auto" is left unset, since this API allows it without tools.
ToolChoice ReadAnthropicToolChoice(const Field& field) {
  if (!field) return {};
  const std::string_view type = TypeOf(field);
  ToolChoice choice{.parallel = !field["disable_parallel_tool_use"].Bool().value_or(false)};
  if (type == "none") {
    choice.mode = ToolChoice::Mode::kNone;
  } else if (type == "any") {
    choice.mode = ToolChoice::Mode::kRequired;
  } else if (type == "tool") {
    choice.mode = ToolChoice::Mode::kNamed;
    choice.name = field["name"].ShortText();
  } else if (type != "auto") {
    field["type"].Refuse("must be auto, any, tool or none, not {}.", Quote(type));
  }
  return choice;
}

// Reads what both routes take: the conversation, and the budget for reasoning. A last message of
// the assistant's is continued.
ChatRequest ReadPromptFields(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  ChatRequest request;
  Conversation& conversation = request.conversation;
  MessageBuilder messages = ReadAnthropicMessages(body);
  if (messages.CanContinue()) conversation.end = PromptEnd::kInsideLastMessage;
  conversation.messages = std::move(messages).Finish();
  conversation.tools = ReadAnthropicTools(body["tools"]);
  conversation.tool_choice = ReadAnthropicToolChoice(body["tool_choice"]);

  const Field thinking = body["thinking"];
  if (thinking) conversation.enable_thinking = TypeOf(thinking) != "disabled";
  const std::optional<int> budget = thinking["budget_tokens"].IntAtLeast(0);
  // Agents ask every model to think, so a budget is no error where there is no reasoning to limit.
  if (context.dialect.reasoning != nullptr) request.thinking_token_budget = budget;
  conversation.reasoning_effort = ReadReasoningEffort(body["output_config"]["effort"]);
  ReadTemplateFields(body, conversation);
  return request;
}

}  // namespace

Generation ReadMessages(const Field& body, std::string_view request_id, const ApiContext& context) {
  ChatRequest request = ReadPromptFields(body, context);
  const std::optional<int> max_tokens = body["max_tokens"].Required().Int();
  request.sampling = ReadSamplingFields(body, context, "stop_sequences");
  request.sampling.max_tokens = max_tokens;
  const Field configured = body["output_config"]["format"];
  request.constraint = ReadConstraint(body, configured ? configured : body["output_format"],
                                      context.options.dialect);
  ReadChatExtensions(body, request);

  PreparedChat chat = PrepareChat(std::move(request), context);
  auto format = MakeMessagesFormat(body, request_id, chat, context);
  const bool stream = body["stream"].Bool().value_or(false);
  return MakeGeneration(std::move(chat), std::move(format), stream, context);
}

std::string CountMessageTokens(const Field& body, const ApiContext& context) {
  const PromptText prompt =
      context.chat.Render(ReadPromptFields(body, context).conversation).content;
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  const int count = Count(context.tokenizer().Encode(prompt, add_special_tokens));
  return WriteObject([&](JsonWriter& json) { json.Key("input_tokens").Int(count); });
}

}  // namespace lockstep
