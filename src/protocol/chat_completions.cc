#include "protocol/chat_completions.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "protocol/openai_format.h"
#include "protocol/openai_request.h"
#include "protocol/request_limits.h"

namespace lockstep {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const OpenAiReplyOptions& options, const GenerationSpec& spec,
             const ChatPrompt& prompt, const ApiContext& context)
      : OpenAiFormat(options.stream ? "chat.completion.chunk" : "chat.completion", options, spec,
                     context),
        role_(prompt.reply_role),
        echo_(options.echo ? prompt.opening : "") {}

  // Each choice opens with an event that gives its role and no text.
  std::string StreamDelta(const ChoiceDelta& delta) override {
    if (!delta.first) return OpenAiFormat::StreamDelta(delta);
    const Usage usage{.prompt_tokens = delta.update.usage.prompt_tokens,
                      .cached_tokens = delta.update.usage.cached_tokens};
    const std::string opening = OpenAiFormat::StreamDelta(
        {.index = delta.index,
         .first = true,
         .update = {.prompt_scores = delta.update.prompt_scores, .usage = usage}});
    ChoiceDelta rest{.index = delta.index, .update = delta.update};
    rest.update.text.insert(0, echo_);
    return opening + OpenAiFormat::StreamDelta(rest);
  }

 private:
  void WriteContent(const ChoiceDelta& delta, JsonWriter& json) override {
    const bool stream = options().stream;
    json.Key(stream ? "delta" : "message").Object([&] {
      if (delta.first) json.Key("role").String(role_);
      json.Key("content").String(stream ? delta.update.text : echo_ + delta.update.text);
      if (stream) return;
      json.Key("reasoning").Null();
      json.Key("reasoning_content").Null();
    });
    json.Key("logprobs");
    if (!options().logprobs || delta.update.tokens.empty()) return json.Null();
    logprob_writer().WriteChat(delta.update.tokens, *options().logprobs, json);
  }

  void WriteOpening(const ChoiceDelta& first, JsonWriter& json) const override {
    WritePromptData(first, json);
  }

  std::string role_;
  std::string echo_;
};

// Tools can be shown to the model, but nothing here finds calls in its output.
void CheckToolChoice(const Field& body) {
  const Field choice = body["tool_choice"];
  if (choice.is_string() && choice.String() == "none") return;
  if (!body["tools"].Items(limit::kListItems).empty()) {
    choice.Refuse(
        "must be \"none\" when there are `tools`: this server does not parse tool calls, and has "
        "no --enable-auto-tool-choice or --tool-call-parser.");
  }
  if (choice) choice.Refuse("needs `tools`.");
}

std::optional<int> ReadChatLogprobs(const Field& body, const ApiContext& context) {
  const int top = ReadLogprobCount(body["top_logprobs"], context).value_or(0);
  if (body["logprobs"].Bool().value_or(false)) return top;
  if (top > 0) body["top_logprobs"].Refuse("needs `logprobs` to be true.");
  return std::nullopt;
}

}  // namespace

Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context) {
  GenerationSpec spec = ReadGenerationFields(body, context);
  CheckToolChoice(body);
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  options.logprobs = ReadChatLogprobs(body, context);
  spec.options.logprobs = options.logprobs;
  spec.options.prompt_logprobs = options.prompt_logprobs;
  const Field newer_name = body["max_completion_tokens"];
  spec.max_tokens = ReadAtLeast(newer_name ? newer_name : body["max_tokens"], 1);

  const ChatPrompt prompt = context.chat.Render(body);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  spec.prompts.push_back(EncodePrompt(prompt.text, add_special_tokens, spec, context));
  std::vector<Request> choices = MakeChoices(spec, context);
  if (options.echo) CheckEchoSize(body, std::ssize(prompt.opening) * spec.n);
  Reply reply(std::make_unique<ChatFormat>(options, spec, prompt, context), spec.n, spec.n,
              options.stream);
  return {std::move(choices), std::move(reply)};
}

}  // namespace lockstep
