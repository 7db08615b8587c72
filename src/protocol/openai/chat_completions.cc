#include "protocol/openai/chat_completions.h"

#include <memory>
#include <string>
#include <utility>

#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/openai/chat_conversation.h"
#include "protocol/openai/chat_message.h"
#include "protocol/openai/openai_format.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const OpenAiReplyOptions& options, const PreparedChat& chat, const ApiContext& context)
      : OpenAiFormat(options.stream ? "chat.completion.chunk" : "chat.completion", options,
                     chat.spec, context),
        role_(chat.prompt.reply_role),
        echo_(options.echo ? chat.prompt.opening : ""),
        named_tool_(chat.named_tool) {}

  // Each choice opens with an event that gives its role and no text.
  ReplyText StreamDelta(const ChoiceDelta& delta) override {
    if (!delta.first) return OpenAiFormat::StreamDelta(delta);
    const Usage usage{.prompt_tokens = delta.update.usage.prompt_tokens,
                      .cached_tokens = delta.update.usage.cached_tokens};
    opening_ = {.index = delta.index,
                .first = true,
                .update = {.prompt_scores = delta.update.prompt_scores, .usage = usage}};
    rest_ = delta;
    rest_.first = false;
    rest_.pieces.insert(rest_.pieces.begin(), {Part::kContent, echo_});
    ReplyText events = OpenAiFormat::StreamDelta(opening_);
    return std::move(events) + OpenAiFormat::StreamDelta(rest_);
  }

  std::int64_t request_bytes() const override {
    return OpenAiFormat::request_bytes() + 2 * std::ssize(echo_);
  }

 private:
  void WriteContent(const ChoiceDelta& delta, JsonWriter& json) override {
    const bool stream = options().stream;
    json.Key(stream ? "delta" : "message").Object([&] {
      if (delta.first) json.Key("role").String(role_);
      stream ? WriteMessageDelta(delta.pieces, json) : WriteMessage(echo_, delta.pieces, json);
    });
    json.Key("logprobs");
    if (!options().logprobs || delta.update.tokens.empty()) return json.Null();
    json.Object([&] {
      logprob_writer().WriteChat(delta.update.tokens, *options().logprobs, json.Key("content"));
    });
  }

  // OpenAI ends a reply with "stop", not "tool_calls", if the client named the function.
  const char* FinishName(const ChoiceDelta& delta) const override {
    const FinishReason reason = delta.update.finish->reason;
    const bool called = reason == FinishReason::kStop && delta.calls_complete && !named_tool_;
    return called ? "tool_calls" : NameOf(reason);
  }

  void WriteOpening(const ChoiceDelta& first, JsonWriter& json) const override {
    WritePromptData(first, json);
  }

  std::string role_;
  std::string echo_;
  bool named_tool_;
  // The two halves of the latest first delta, from which its events borrow.
  ChoiceDelta opening_;
  ChoiceDelta rest_;
};

std::optional<int> ReadChatLogprobs(const Field& body, const ApiContext& context) {
  const int top = ReadLogprobCount(body["top_logprobs"], context).value_or(0);
  if (body["logprobs"].Bool().value_or(false)) return top;
  if (top > 0) body["top_logprobs"].Refuse("needs `logprobs` to be true.");
  return std::nullopt;
}

SamplingFields ReadChatSampling(const Field& body, const ApiContext& context) {
  SamplingFields sampling = ReadSamplingFields(body, context);
  sampling.n = body["n"].Int().value_or(1);
  if (body["max_completion_tokens"]) sampling.max_tokens_field = "max_completion_tokens";
  sampling.max_tokens = body[sampling.max_tokens_field].Int();
  sampling.logprobs = ReadChatLogprobs(body, context);
  return sampling;
}

ToolChoice ReadChatToolChoice(const Field& body) {
  const Field tools = body["tools"];
  if (tools.is_list() && tools.Items(limit::kListItems).empty()) {
    tools.Refuse("must not be empty. Leave it out.");
  }
  ToolChoice choice{.parallel = body["parallel_tool_calls"].Bool().value_or(true)};
  if (const Field field = body["tool_choice"]; field.is_string()) {
    choice.mode = ReadToolChoiceMode(field.RequiredString(), field);
  } else if (field) {
    choice.mode = ToolChoice::Mode::kNamed;
    choice.name = field["function"]["name"].ShortText();
  }
  return choice;
}

// Refuses a `strict` that is not a boolean, in each tool that the model may call.
void CheckStrictFields(const Field& tools, const ToolChoice& choice) {
  if (choice.mode == ToolChoice::Mode::kNone) return;
  for (const Field& tool : tools.Items(limit::kListItems)) {
    const Field function = tool["function"];
    if (choice.mode != ToolChoice::Mode::kNamed || function["name"].String() == choice.name) {
      static_cast<void>(function["strict"].Bool());
    }
  }
}

ChatRequest ReadChatRequest(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  ChatRequest request;
  request.sampling = ReadChatSampling(body, context);
  request.constraint = ReadConstraint(body, context.options.dialect);
  request.conversation = ReadConversation(body);
  request.conversation.tool_choice = ReadChatToolChoice(body);
  CheckStrictFields(body["tools"], request.conversation.tool_choice);
  ReadChatExtensions(body, request);
  return request;
}

}  // namespace

Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context) {
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  ChatRequest request = ReadChatRequest(body, context);
  request.sampling.prompt_logprobs = options.prompt_logprobs;
  options.logprobs = request.sampling.logprobs;

  PreparedChat chat = PrepareChat(std::move(request), context);
  if (options.echo) CheckEchoSize(std::ssize(chat.prompt.opening) * chat.spec.n);
  auto format = std::make_unique<ChatFormat>(options, chat, context);
  return MakeGeneration(std::move(chat), std::move(format), options.stream, context);
}

}  // namespace lockstep
