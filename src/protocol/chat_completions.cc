#include "protocol/chat_completions.h"

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "protocol/chat_message.h"
#include "protocol/constraint_fields.h"
#include "protocol/openai_format.h"
#include "protocol/openai_request.h"
#include "protocol/output_rules.h"

namespace lockstep {
namespace {

class ChatFormat final : public OpenAiFormat {
 public:
  ChatFormat(const OpenAiReplyOptions& options, const GenerationSpec& spec,
             const ChatPrompt& prompt, bool named_tool, const ApiContext& context)
      : OpenAiFormat(options.stream ? "chat.completion.chunk" : "chat.completion", options, spec,
                     context),
        role_(prompt.reply_role),
        echo_(options.echo ? prompt.opening : ""),
        named_tool_(named_tool) {}

  // Each choice opens with an event that gives its role and no text.
  std::string StreamDelta(const ChoiceDelta& delta) override {
    if (!delta.first) return OpenAiFormat::StreamDelta(delta);
    const Usage usage{.prompt_tokens = delta.update.usage.prompt_tokens,
                      .cached_tokens = delta.update.usage.cached_tokens};
    const std::string opening = OpenAiFormat::StreamDelta(
        {.index = delta.index,
         .first = true,
         .update = {.prompt_scores = delta.update.prompt_scores, .usage = usage}});
    ChoiceDelta rest = delta;
    rest.first = false;
    rest.pieces.insert(rest.pieces.begin(), {Part::kContent, echo_});
    return opening + OpenAiFormat::StreamDelta(rest);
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
    logprob_writer().WriteChat(delta.update.tokens, *options().logprobs, json);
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
};

MessageDemands ReadDemands(const Field& body, const ApiContext& context) {
  const std::optional<int> budget = ReadAtLeast(body["thinking_token_budget"], -1);
  return {.constraint = ReadConstraint(body, context.options.dialect),
          .tool_use = ReadToolUse(body, context.dialect),
          .include_reasoning = body["include_reasoning"].Bool().value_or(true),
          .thinking_token_budget = budget == -1 ? std::nullopt : budget};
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
  MessageDemands demands = ReadDemands(body, context);
  const bool named_tool = demands.tool_use.choice == ToolUse::Choice::kNamed;
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  options.logprobs = ReadChatLogprobs(body, context);
  spec.options.logprobs = options.logprobs;
  spec.options.prompt_logprobs = options.prompt_logprobs;
  const Field newer_name = body["max_completion_tokens"];
  spec.max_tokens = ReadAtLeast(newer_name ? newer_name : body["max_tokens"], 1);

  const ChatPrompt prompt = context.chat.Render(body);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  spec.prompts.push_back(EncodePrompt(prompt.text, add_special_tokens, spec, context));
  MessageRules rules = ChooseMessageRules(std::move(demands), prompt, spec, context);
  std::vector<Request> choices = MakeChoices(spec, context);
  if (options.echo) CheckEchoSize(body, std::ssize(prompt.opening) * spec.n);
  ReplyBuilder reply(std::make_unique<ChatFormat>(options, spec, prompt, named_tool, context),
                     spec.n, spec.n, options.stream);
  reply.Parse(rules.syntax, context.vocabulary, spec.options.skip_special_tokens);
  return {std::move(choices), std::move(reply), std::move(rules.start_grammar)};
}

}  // namespace lockstep
