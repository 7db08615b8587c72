#include "protocol/messages/messages.h"

#include <optional>
#include <string_view>
#include <utility>

#include "protocol/chat/answer_format.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/messages/messages_format.h"
#include "protocol/messages/messages_history.h"
#include "protocol/replies/json_writer.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"

namespace lockstep {
namespace {

Field OutputFormatField(const Field& body) {
  const Field configured = body["output_config"]["format"];
  return configured ? configured : body["output_format"];
}

// Reads what both routes take: the conversation, and the budget for reasoning.
ChatRequest ReadPromptFields(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  ChatRequest request{.conversation = ReadAnthropicConversation(body)};
  Conversation& conversation = request.conversation;
  conversation.reasoning_effort = ReadReasoningEffort(body["output_config"]["effort"]);

  const Field thinking = body["thinking"];
  const std::string_view type = thinking ? thinking["type"].ShortText() : "";
  if (type == "disabled" || type == "between_tools") {
    context.chat.DisableThinking(conversation);
  } else if (thinking) {
    conversation.enable_thinking = true;
  }
  const std::optional<int> budget = thinking["budget_tokens"].IntAtLeast(0);
  // Agents ask every model to think, so a budget is no error where there is no reasoning to limit.
  if (context.dialect.reasoning != nullptr) request.thinking_token_budget = budget;
  ReadTemplateFields(body, conversation);
  ExplainAnswerFormat(OutputFormatField(body), conversation);
  return request;
}

}  // namespace

Generation ReadMessages(const Field& body, std::string_view request_id, const ApiContext& context) {
  ChatRequest request = ReadPromptFields(body, context);
  const std::optional<int> max_tokens = body["max_tokens"].Required().IntAtLeast(0);
  request.sampling = ReadSamplingFields(body, context, "stop_sequences");
  request.sampling.max_tokens = max_tokens;
  request.sampling.echo = max_tokens == 0;  // Which only fills the prefix cache.
  request.cuts_max_tokens = true;
  request.constraint = ReadConstraint(body, OutputFormatField(body), context.options.dialect);
  ReadChatExtensions(body, request);

  PreparedChat chat = PrepareChat(std::move(request), context);
  auto format = MakeMessagesFormat(body, request_id, chat, context);
  const bool stream = body["stream"].Bool().value_or(false);
  return MakeGeneration(std::move(chat), std::move(format), stream, context);
}

std::string CountMessageTokens(const Field& body, const ApiContext& context) {
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  const int count =
      CountPromptTokens(ReadPromptFields(body, context).conversation, add_special_tokens, context);
  return WriteObject([&](JsonWriter& json) { json.Key("input_tokens").Int(count); });
}

}  // namespace lockstep
