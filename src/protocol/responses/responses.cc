#include "protocol/responses/responses.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/json.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/chat/message_builder.h"
#include "protocol/chat/turn.h"
#include "protocol/replies/json_writer.h"
#include "protocol/replies/request_id.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/request_limits.h"
#include "protocol/responses/responses_format.h"
#include "protocol/responses/responses_tools.h"

namespace lockstep {
namespace {

// Another server's item may have only a summary, or only ciphertext, which is of no use here.
void AddReasoning(const Field& item, MessageBuilder& messages) {
  std::vector<Field> parts = item["content"].Items(limit::kListItems);
  if (parts.empty()) parts = item["summary"].Items(limit::kListItems);
  for (const Field& part : parts) messages.AddReasoning(part["text"].RequiredString());
}

// Arguments become text, since a stored call outlives the body. Text is parsed here only so that an
// error names the client's field.
std::string ReadArgumentsText(const Field& arguments) {
  if (!arguments) return "{}";
  if (!arguments.is_string()) return SpacedJson(arguments.json());
  ParseArguments(arguments.RequiredString(), arguments);
  return arguments.RequiredString();
}

ToolCall ReadCallItem(const Field& item, std::string arguments) {
  return {.id = std::string(item["call_id"].ShortText()),
          .name = ReadFunctionReference(item),
          .arguments = std::move(arguments)};
}

void AddItem(const Field& item, MessageBuilder& messages) {
  const std::string_view type = item["type"].String().value_or("message");
  if (type == "message") {
    const std::string_view role = item["role"].ShortText();
    messages.AddContent(role == "developer" ? "system" : role,
                        ReadContent(item["content"].Required()));
  } else if (type == "reasoning") {
    AddReasoning(item, messages);
  } else if (type == "function_call") {
    messages.AddCall(ReadCallItem(item, ReadArgumentsText(item["arguments"])));
  } else if (type == "custom_tool_call") {
    const Json arguments = {{kCustomInput, item["input"].RequiredString()}};
    messages.AddCall(ReadCallItem(item, SpacedJson(arguments)));
  } else if (type == "function_call_output" || type == "custom_tool_call_output") {
    messages.AddResult(item["call_id"].ShortText(), ReadContent(item["output"]));
  } else {
    item.Refuse("has the type {}, which this server does not support. Leave it out.", Quote(type));
  }
}

// The conversation of a stored response, followed by its output.
MessageBuilder Recall(const Field& id, ResponseStore& store) {
  if (!id) return MessageBuilder();
  constexpr const char* kIdField = "previous_response_id";
  const auto previous = store.Get(id.ShortText(), kIdField);
  MessageBuilder messages(previous->messages);
  const Json body = ParseJson(previous->body);
  for (const Field& item : Field(&body, kIdField)["output"].Items(limit::kListItems)) {
    AddItem(item, messages);
  }
  return messages;
}

// A last message that is marked as unfinished is continued.
void ReadInput(const Field& body, ResponseStore& store, Conversation& conversation) {
  MessageBuilder messages = Recall(body["previous_response_id"], store);
  const Field input = body["input"].Required();
  bool unfinished = false;
  if (input.is_string()) {
    messages.AddContent("user", TextContent(input.RequiredString()));
  } else {
    if (!input.is_list()) input.Refuse("must be a string or a list of items.");
    for (const Field& item : input.Items(limit::kListItems)) {
      AddItem(item, messages);
      const auto status = item["status"].String();
      unfinished = status == "in_progress" || status == "incomplete";
    }
  }
  if (unfinished && messages.CanContinue()) conversation.end = PromptEnd::kInsideLastMessage;
  conversation.messages = std::move(messages).Finish();
  conversation.messages_field = "input";
}

// A conversation that grows over many requests may hold no more than one body could.
void CheckStoredSize(const std::vector<Message>& messages) {
  const MessagesSize size = Measure(messages);
  if (size.text_bytes <= limit::kTextBytes && size.values <= limit::kJsonValues) return;
  Field::At("input").Refuse(
      "makes a conversation of more than {} bytes or {} JSON values. Start anew.",
      limit::kTextBytes, limit::kJsonValues);
}

void CheckResponsesOptions(const Field& body) {
  for (const char* name : {"conversation", "prompt"}) {
    if (body[name]) body[name].Refuse("is not supported by this server. Leave it out.");
  }
  if (body["background"].Bool().value_or(false)) {
    body["background"].Refuse("is not supported by this server. Use `stream`.");
  }
  body["metadata"].Members(limit::kListItems);  // It is only echoed, but must be an object.
}

SamplingFields ReadResponsesSampling(const Field& body, const ApiContext& context) {
  SamplingFields sampling = ReadSamplingFields(body, context);
  sampling.max_tokens_field = "max_output_tokens";
  sampling.max_tokens = body[sampling.max_tokens_field].Int();

  const Field truncation = body["truncation"];
  const std::string_view mode = truncation.String().value_or("disabled");
  if (mode != "auto" && mode != "disabled") truncation.Refuse(R"(must be "auto" or "disabled".)");
  if (mode == "auto") sampling.truncation.keep = -1;

  const bool scored = std::ranges::any_of(
      body["include"].Items(limit::kListItems),
      [](const Field& item) { return item.String() == "message.output_text.logprobs"; });
  const int top = ReadLogprobCount(body["top_logprobs"], context).value_or(0);
  if (scored || top > 0) sampling.logprobs = top;
  return sampling;
}

void Echo(const Field& body, ResponseSettings& settings) {
  for (const auto& [name, absent] : {std::pair{"instructions", "null"},
                                     {"max_output_tokens", "null"},
                                     {"metadata", "null"},
                                     {"parallel_tool_calls", "true"},
                                     {"previous_response_id", "null"},
                                     {"reasoning", "null"},
                                     {"text", R"({"format":{"type":"text"}})"},
                                     {"tool_choice", R"("auto")"},
                                     {"truncation", R"("disabled")"}}) {
    settings.echoed.emplace_back(name, body[name] ? body[name].Dump() : absent);
  }
}

}  // namespace

Generation ReadResponses(const Field& body, std::string_view request_id, const ApiContext& context,
                         const std::shared_ptr<ResponseStore>& store) {
  CheckModel(body, context);
  CheckResponsesOptions(body);
  ResponseSettings settings;
  ChatRequest request;
  Conversation& conversation = request.conversation;
  const ResponsesTools tools(body, conversation, settings);
  ReadInput(body, *store, conversation);

  const std::string_view given_id = body["request_id"].String().value_or(request_id);
  const bool stores = body["store"].Bool().value_or(true) && store->enabled();
  if (stores || body["previous_response_id"]) CheckStoredSize(conversation.messages);
  if (stores) {
    settings.store = store;
    settings.messages = conversation.messages;
  }
  // Whoever has the id of a stored response can read it, so no client chooses one.
  settings.id = "resp_" + MakeRequestId(stores ? "" : given_id);

  if (const auto text = body["instructions"].String(); text && !text->empty()) {
    conversation.messages.insert(conversation.messages.begin(),
                                 {.role = "system", .content = TextContent(*text)});
  }
  conversation.reasoning_effort = ReadReasoningEffort(body["reasoning"]["effort"]);
  ReadTemplateFields(body, conversation);
  request.sampling = ReadResponsesSampling(body, context);
  request.constraint = ReadConstraint(body, body["text"]["format"], context.options.dialect);
  ReadChatExtensions(body, request);

  PreparedChat chat = PrepareChat(std::move(request), context);
  Echo(body, settings);
  auto format = MakeResponsesFormat(body, std::move(settings), chat, context);
  const bool stream = body["stream"].Bool().value_or(false);
  return MakeGeneration(std::move(chat), std::move(format), stream, context);
}

std::string DeleteResponse(std::string_view id, ResponseStore& store) {
  store.Erase(id, "response_id");
  return WriteObject([&](JsonWriter& json) {
    json.Key("id").String(id);
    json.Key("object").String("response");
    json.Key("deleted").Bool(true);
  });
}

}  // namespace lockstep
