#include "protocol/chat/chat_request.h"

#include <utility>

#include "protocol/constraint_fields.h"
#include "protocol/openai/openai_request.h"
#include "protocol/prompt_encoding.h"

namespace lockstep {
namespace {

OutputOptions ReadOutputOptions(const Field& body, const ApiContext& context) {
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

ChatRequest ReadChatRequest(const Field& body, std::optional<int> prompt_logprobs,
                            const ApiContext& context) {
  ChatRequest request{.spec = ReadGenerationFields(body, context)};
  GenerationSpec& spec = request.spec;
  OutputOptions demands = ReadOutputOptions(body, context);
  request.named_tool = demands.tool_use.choice == ToolUse::Choice::kNamed;
  spec.options.logprobs = ReadChatLogprobs(body, context);
  spec.options.prompt_logprobs = prompt_logprobs;
  const Field newer_name = body["max_completion_tokens"];
  spec.max_tokens = ReadAtLeast(newer_name ? newer_name : body["max_tokens"], 1);

  request.prompt = context.chat.Render(body);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(false);
  spec.prompts.push_back(EncodePrompt(request.prompt.content, add_special_tokens, spec, context));
  request.rules = ChooseMessageRules(std::move(demands), request.prompt, spec, context);
  request.choices = MakeChoices(spec, context);
  return request;
}

Generation MakeGeneration(ChatRequest request, std::unique_ptr<ReplyFormat> format, bool stream,
                          const ApiContext& context) {
  const GenerationSpec& spec = request.spec;
  ReplyBuilder reply(std::move(format), spec.n, spec.n, stream);
  reply.Parse(request.rules.syntax, context.vocabulary, spec.options.skip_special_tokens);
  reply.set_stream_interval(spec.stream_interval);
  return {std::move(request.choices), std::move(reply), std::move(request.rules.start_grammar)};
}

}  // namespace lockstep
