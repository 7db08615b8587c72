#include "protocol/openai/chat_format.h"

#include <cstdint>
#include <map>
#include <utility>

#include "protocol/openai/chat_message.h"

namespace lockstep {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const char* object, OpenAiReplyOptions options, ChatReplyOptions chat,
             const GenerationSpec& spec, const ApiContext& context)
      : OpenAiFormat(object, std::move(options), spec, context), chat_(std::move(chat)) {}

  // Each choice opens with an event that gives its role and no text.
  ReplyText StreamDelta(const ChoiceDelta& delta) override {
    if (!delta.first) return OpenAiFormat::StreamDelta(delta);
    const Usage usage{.prompt_tokens = delta.update.usage.prompt_tokens,
                      .cached_tokens = delta.update.usage.cached_tokens,
                      .created_cache_tokens = delta.update.usage.created_cache_tokens};
    opening_ = {.index = delta.index,
                .first = true,
                .update = {.prompt_scores = delta.update.prompt_scores, .usage = usage}};
    rest_ = delta;
    rest_.first = false;
    rest_.pieces.insert(rest_.pieces.begin(), {Part::kContent, ConversationOf(delta).echo});
    ReplyText events = OpenAiFormat::StreamDelta(opening_);
    return std::move(events) + OpenAiFormat::StreamDelta(rest_);
  }

  // A text is kept once, and is copied into the reply.
  std::int64_t request_bytes() const override {
    std::int64_t bytes = OpenAiFormat::request_bytes();
    for (const auto& [role, echo, prompt_text, past_calls] : chat_.conversations) {
      bytes += 2 * (std::ssize(echo) + (prompt_text ? std::ssize(*prompt_text) : 0));
    }
    return bytes;
  }

 private:
  const ShownConversation& ConversationOf(const ChoiceDelta& delta) const {
    return chat_.conversations[PromptIndex(delta.index)];
  }

  void WriteContent(const ChoiceDelta& delta, JsonWriter& json) override {
    const ShownConversation& conversation = ConversationOf(delta);
    const bool stream = options().stream;
    json.Key(stream ? "delta" : "message").Object([&] {
      if (delta.first) json.Key("role").String(conversation.role);
      const std::set<std::string>& custom = chat_.custom_tools;
      const CallStyle style{custom, chat_.call_markup, conversation.past_calls};
      if (!stream) return WriteMessage(conversation.echo, delta.pieces, style, json);
      if (custom.empty()) return WriteMessageDelta(delta.pieces, style, json);
      const bool last = delta.update.finish.has_value();
      WriteMessageDelta(held_calls_[delta.index].Pass(delta.pieces, custom, last), style, json);
    });
    if (chat_.batch && delta.first) WritePrompt(delta, json);
    json.Key("logprobs");
    const std::vector<TokenRecord>& tokens = delta.update.tokens;
    if (!options().logprobs || tokens.empty()) return json.Null();
    json.Object([&] {
      json.Key("content");
      spec().options.logprob_token_ids.empty()
          ? logprob_writer().WriteChat(tokens, *options().logprobs, json)
          : logprob_writer().WriteChatListed(tokens, json);
    });
  }

  bool HasContent(const ChoiceDelta& delta) const override { return delta.has_content(); }

  // OpenAI ends a reply with "stop", not "tool_calls", if the client named the function.
  const char* FinishName(const ChoiceDelta& delta) const override {
    const FinishReason reason = delta.update.finish->reason;
    const bool called = reason == FinishReason::kStop && delta.calls_complete && !chat_.named_tool;
    return called ? "tool_calls" : NameOf(reason);
  }

  void WriteOpening(const ChoiceDelta& first, JsonWriter& json) const override {
    if (!chat_.batch) WritePrompt(first, json);
  }

  void WritePrompt(const ChoiceDelta& first, JsonWriter& json) const {
    WritePromptData(first, json);
    const std::optional<std::string>& text = ConversationOf(first).prompt_text;
    json.Key("prompt_text");
    text ? json.String(*text) : json.Null();
  }

  ChatReplyOptions chat_;
  std::map<int, CustomCallBuffer> held_calls_;  // By choice.
  // The two halves of the latest first delta, from which its events borrow.
  ChoiceDelta opening_;
  ChoiceDelta rest_;
};

}  // namespace

std::unique_ptr<ReplyFormat> CreateChatFormat(OpenAiReplyOptions options, ChatReplyOptions chat,
                                              const GenerationSpec& spec,
                                              const ApiContext& context) {
  const char* object = options.stream ? "chat.completion.chunk" : "chat.completion";
  return std::make_unique<ChatFormat>(object, std::move(options), std::move(chat), spec, context);
}

}  // namespace lockstep
