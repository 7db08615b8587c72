#include "protocol/openai/chat_completions.h"

#include <memory>
#include <string>
#include <utility>

#include "protocol/chat/chat_request.h"
#include "protocol/openai/chat_message.h"
#include "protocol/openai/openai_format.h"
#include "protocol/openai/openai_request.h"

namespace lockstep {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const OpenAiReplyOptions& options, const ChatRequest& request,
             const ApiContext& context)
      : OpenAiFormat(options.stream ? "chat.completion.chunk" : "chat.completion", options,
                     request.spec, context),
        role_(request.prompt.reply_role),
        echo_(options.echo ? request.prompt.opening : ""),
        named_tool_(request.named_tool) {}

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

  // A call that the client named is no news to it, and OpenAI ends that reply with "stop".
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

}  // namespace

Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context) {
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  ChatRequest request = ReadChatRequest(body, options.prompt_logprobs, context);
  options.logprobs = request.spec.options.logprobs;
  if (options.echo) CheckEchoSize(body, std::ssize(request.prompt.opening) * request.spec.n);
  auto format = std::make_unique<ChatFormat>(options, request, context);
  return MakeGeneration(std::move(request), std::move(format), options.stream, context);
}

}  // namespace lockstep
