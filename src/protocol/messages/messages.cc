#include "protocol/messages/messages.h"

#include <utility>
#include <vector>

#include "protocol/chat/chat_request.h"
#include "protocol/chat/chat_translation.h"
#include "protocol/json_writer.h"
#include "protocol/messages/messages_format.h"
#include "protocol/openai/openai_request.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

std::string_view TypeOf(const Field& object) { return object["type"].ShortText(); }

std::vector<Field> Blocks(const Field& content) {
  if (content && !content.is_list()) content.Refuse("must be a string or a list of blocks.");
  return content.Items(limit::kListItems);
}

std::string_view BlockText(const Field& block) {
  const std::string_view type = TypeOf(block);
  if (type == "text") return *block["text"].Required().String();
  if (type == "tool_reference") return block["tool_name"].ShortText();
  block.Refuse("has the type {}, but only text is supported here.", Quote(type));
}

void AddSystem(const Field& content, Conversation& conversation) {
  std::string text;
  if (content.is_string()) {
    text = *content.String();
  } else {
    for (const Field& block : Blocks(content)) {
      // Claude Code's has a hash of the request, which would defeat the prefix cache.
      const std::string_view part = BlockText(block);
      if (!part.starts_with("x-anthropic-billing-header")) text += part;
    }
  }
  if (!text.empty()) conversation.AddMessage("system", std::move(text));
}

// No template has a place for `is_error`, so the text says it.
Json ResultTexts(const Field& result) {
  const Field content = result["content"];
  const std::string opening = result["is_error"].Bool().value_or(false) ? "Error: " : "";
  if (content.is_string()) return opening + std::string(*content.String());
  Json texts = Json::array();
  for (const Field& block : Blocks(content)) {
    texts.push_back((texts.empty() ? opening : "") + std::string(BlockText(block)));
  }
  if (texts.empty() && !opening.empty()) texts.push_back(opening);
  return texts;
}

// Results go first, since templates expect them straight after their calls.
void AddUserBlocks(const Field& content, Conversation& conversation) {
  Json texts = Json::array();
  for (const Field& block : Blocks(content)) {
    if (TypeOf(block) == "tool_result") {
      conversation.AddResult(block["tool_use_id"].ShortText(), ResultTexts(block));
    } else {
      texts.push_back(BlockText(block));
    }
  }
  if (!texts.empty()) conversation.AddMessage("user", std::move(texts));
}

void AddAssistantBlocks(const Field& content, Conversation& conversation) {
  for (const Field& block : Blocks(content)) {
    const std::string_view type = TypeOf(block);
    if (type == "thinking") {
      conversation.AddReasoning(*block["thinking"].Required().String());
    } else if (type == "tool_use") {
      const Field input = block["input"];
      if (input && !input.json().is_object()) input.Refuse("must be an object.");
      conversation.AddCall(block["id"].ShortText(), block["name"].ShortText(),
                           ReadArguments(input));
    } else if (type != "redacted_thinking") {
      conversation.AddMessage("assistant", BlockText(block));
    }
  }
}

void TranslateMessages(const Field& body, ChatTranslation& chat) {
  Conversation conversation;
  AddSystem(body["system"], conversation);
  const Field messages = body["messages"].Required();
  for (const Field& message : messages.Items(limit::kListItems)) {
    const std::string_view role = message["role"].ShortText();
    const Field content = message["content"].Required();
    if (role == "system") {
      AddSystem(content, conversation);
    } else if (role != "user" && role != "assistant") {
      message["role"].Refuse("must be user, assistant or system, not {}.", Quote(role));
    } else if (content.is_string()) {
      conversation.AddMessage(role, content.json());
    } else {
      role == "user" ? AddUserBlocks(content, conversation)
                     : AddAssistantBlocks(content, conversation);
    }
  }
  chat.Set("continue_final_message", conversation.CanContinue(), messages);
  chat.Set("messages", conversation.Take(), messages);
}

Json TranslateChoice(const Field& choice) {
  if (!choice) return nullptr;
  const std::string_view type = TypeOf(choice);
  if (type == "auto" || type == "none") return type;
  if (type == "any") return "required";
  if (type == "tool") return NamedChoice(choice["name"].ShortText());
  choice["type"].Refuse("must be auto, any, tool or none, not {}.", Quote(type));
}

void TranslateMessagesTools(const Field& body, ChatTranslation& chat) {
  Json tools = Json::array();
  for (const Field& tool : body["tools"].Items(limit::kListItems)) {
    if (const auto type = tool["type"].String(); type && type != "custom") {
      tool.Refuse("is the built-in tool {}, which this server lacks. Leave it out.", Quote(*type));
    }
    tools.push_back(ChatTool(ReadToolName(tool["name"]), tool, tool["input_schema"].Required()));
  }
  const Field choice = body["tool_choice"];
  chat.SetTools(std::move(tools), TranslateChoice(choice));
  chat.Set("parallel_tool_calls", !choice["disable_parallel_tool_use"].Bool().value_or(false),
           choice);
}

// Agents ask every model to think, so a budget is no error where there is no reasoning to limit.
void TranslateThinking(const Field& body, const Dialect& dialect, ChatTranslation& chat) {
  const Field thinking = body["thinking"];
  if (!thinking) return;
  const Field given = body["chat_template_kwargs"];
  Json kwargs = {{"enable_thinking", TypeOf(thinking) != "disabled"}};
  for (const auto& [name, value] : given.Members(limit::kTemplateKwargs)) {
    kwargs[std::string(name)] = value.json();
  }
  chat.Set("chat_template_kwargs", std::move(kwargs), given);
  const Field budget = thinking["budget_tokens"];
  if (ReadAtLeast(budget, 0) && dialect.reasoning != nullptr) {
    chat.Alias("thinking_token_budget", budget);
  }
}

void Translate(const Field& body, const ApiContext& context, ChatTranslation& chat) {
  CheckModel(body, context);
  TranslateMessages(body, chat);
  TranslateMessagesTools(body, chat);
  TranslateThinking(body, context.dialect, chat);
  chat.Alias("reasoning_effort", body["output_config"]["effort"]);
}

}  // namespace

Generation ReadMessages(const Field& body, std::string_view request_id, const ApiContext& context) {
  ChatTranslation chat(body);
  Translate(body, context, chat);
  chat.Alias("max_tokens", body["max_tokens"].Required());
  chat.Alias("stop", body["stop_sequences"]);
  const Field configured = body["output_config"]["format"];
  const Field format = configured ? configured : body["output_format"];
  chat.Set("response_format", ChatResponseFormat(format), format);

  ChatRequest request = ReadChatRequest(chat.fields(), std::nullopt, context);
  auto reply = MakeMessagesFormat(body, request_id, request, context);
  const bool stream = body["stream"].Bool().value_or(false);
  return MakeGeneration(std::move(request), std::move(reply), stream, context);
}

std::string CountMessageTokens(const Field& body, const ApiContext& context) {
  ChatTranslation chat(body);
  Translate(body, context, chat);
  const PromptText prompt = context.chat.Render(chat.fields()).content;
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  const int count = Count(context.tokenizer().Encode(prompt, add_special_tokens));
  return WriteObject([&](JsonWriter& json) { json.Key("input_tokens").Int(count); });
}

}  // namespace lockstep
