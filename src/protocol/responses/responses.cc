#include "protocol/responses/responses.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "base/json.h"
#include "protocol/api_error.h"
#include "protocol/chat/answer_format.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/replies/json_writer.h"
#include "protocol/replies/request_id.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/request_limits.h"
#include "protocol/responses/background_response.h"
#include "protocol/responses/responses_format.h"
#include "protocol/responses/responses_input.h"

namespace lockstep {
namespace {

constexpr const char* kIdInPath = "response_id";

// A conversation may hold no more than one body could. It grows over many requests, and it may have
// arguments that the body held as mere text, which are parsed for the template.
void CheckConversationSize(const std::vector<Message>& messages, std::string_view configuration) {
  const MessagesSize size = Measure(messages);
  if (size.text_bytes + std::ssize(configuration) <= limit::kTextBytes &&
      size.values + CountInnerValues(configuration) <= limit::kJsonValues) {
    return;
  }
  Field::At("input").Refuse(
      "makes a conversation of more than {} bytes or {} JSON values. Start anew.",
      limit::kTextBytes, limit::kJsonValues);
}

// Checks what both the routes that take a conversation check.
void CheckPromptOptions(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  for (const char* name : {"conversation", "prompt"}) {
    if (body[name]) body[name].Refuse("is not supported by this server. Leave it out.");
  }
}

// Reads what decides the prompt besides the history, and is not stored with it.
void ReadInstructions(const Field& body, const Field& format, Conversation& conversation) {
  if (const auto text = body["instructions"].String(); text && !text->empty()) {
    conversation.messages.insert(conversation.messages.begin(),
                                 {.role = "system", .content = TextContent(*text)});
  }
  ReadTemplateFields(body, conversation);
  ExplainAnswerFormat(format, conversation);
}

bool ReadBackground(const Field& body, const ResponseStore& store) {
  const Field background = body["background"];
  if (!background.Bool().value_or(false)) return false;
  if (!body["store"].Bool().value_or(true)) {
    throw RequestError("background", "background can only be used when `store` is true.");
  }
  if (!store.enabled()) {
    background.Refuse("needs a server started with VLLM_ENABLE_RESPONSES_API_STORE=1.");
  }
  return true;
}

// A background response that could not be stored would be lost, so that is ruled out beforehand.
void CheckBackgroundLogprobs(const Request& request) {
  const std::int64_t most =
      std::int64_t{request.stopping.max_tokens} * (request.logprobs.value_or(-1) + 1);
  if (most <= kMostStoredLogprobs) return;
  Field::At("max_output_tokens")
      .Refuse("allows {} log-probabilities, but a background response may have {}. Lower it.", most,
              kMostStoredLogprobs);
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
  body["metadata"].Members(limit::kListItems);  // It is only echoed, but must be an object.
  for (const auto& [name, absent] : {std::pair{"background", "false"},
                                     {"instructions", "null"},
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

ResponsesRequest ReadResponses(const Field& body, std::string_view request_id,
                               const ApiContext& context,
                               const std::shared_ptr<ResponseStore>& store) {
  CheckPromptOptions(body, context);
  const bool in_background = ReadBackground(body, *store);
  const bool stream = body["stream"].Bool().value_or(false);
  ResponseSettings settings;
  settings.shows_messages = body["enable_response_messages"].Bool().value_or(false);
  ChatRequest request;
  Conversation& conversation = request.conversation;
  const ResponsesInput input(body, *store, settings, conversation);

  const std::string_view given_id = body["request_id"].String().value_or(request_id);
  const bool stores = body["store"].Bool().value_or(true) && store->enabled();
  // Whoever has the id of a stored response can read it, so no client chooses one.
  settings.id = "resp_" + MakeRequestId(stores ? "" : given_id);
  CheckConversationSize(conversation.messages, input.configuration());
  if (stores) {
    StoredResponse record{.id = settings.id,
                          .messages = conversation.messages,
                          .configuration = input.configuration()};
    if (in_background) {
      settings.background = std::make_shared<BackgroundResponse>(std::move(record), store, stream);
    } else {
      settings.record = std::move(record);
      settings.store = store;
    }
  }

  ReadInstructions(body, input.format(), conversation);
  request.sampling = ReadResponsesSampling(body, context);
  request.constraint = ReadConstraint(body, input.format(), context.options.dialect);
  ReadChatExtensions(body, request);

  PreparedChat chat = PrepareChat(std::move(request), context);
  if (in_background) CheckBackgroundLogprobs(chat.choices.front());
  Echo(body, settings);
  std::shared_ptr<BackgroundResponse> background = settings.background;
  auto format = MakeResponsesFormat(body, std::move(settings), chat, context);
  return {MakeGeneration(std::move(chat), std::move(format), stream || in_background, context),
          std::move(background)};
}

std::optional<std::string> OverflowErrorBody(const RequestError& error, const Field& body) {
  const ApiError refusal = ToApiError(error);
  if (refusal.param != "input_tokens" || body["stream"].AsBool() != true) return std::nullopt;
  Json reply = ParseJson(ErrorBody(refusal));
  reply["error"]["code"] = "context_length_exceeded";
  return DumpJson(reply);
}

std::string CountResponseTokens(const Field& body, const ApiContext& context,
                                ResponseStore& store) {
  CheckPromptOptions(body, context);
  ResponseSettings unused;
  Conversation conversation;
  const ResponsesInput input(body, store, unused, conversation);
  CheckConversationSize(conversation.messages, input.configuration());
  ReadInstructions(body, input.format(), conversation);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  const int count = CountPromptTokens(std::move(conversation), add_special_tokens, context);
  return WriteObject([&](JsonWriter& json) {
    json.Key("object").String("response.input_tokens");
    json.Key("input_tokens").Int(count);
  });
}

void RefuseCompaction() {
  throw NotFoundError("",
                      "This server does not compact conversations. Ask the model for a summary "
                      "through /v1/responses, and send that in place of the history.");
}

std::string GetResponse(std::string_view id, ResponseStore& store) {
  if (const auto running = store.Running(id)) {
    if (std::optional<std::string> body = running->Body()) return std::move(*body);
  }
  return store.Get(id, kIdInPath)->body;
}

std::string CancelResponse(std::string_view id, ResponseStore& store) {
  if (const auto running = store.Running(id)) running->Cancel();
  const auto stored = store.Get(id, kIdInPath);
  if (stored->background) return stored->body;
  throw RequestError(kIdInPath,
                     "Cannot cancel a synchronous response. This one has ended; only those that "
                     "are created with `background` can be cancelled by their id.");
}

std::string DeleteResponse(std::string_view id, ResponseStore& store) {
  if (const auto running = store.Running(id)) running->Cancel();
  store.Erase(id, kIdInPath);
  return WriteObject([&](JsonWriter& json) {
    json.Key("id").String(id);
    json.Key("object").String("response");
    json.Key("deleted").Bool(true);
  });
}

}  // namespace lockstep
