#include "protocol/chat/chat_request.h"

#include <algorithm>
#include <iterator>
#include <span>
#include <utility>

#include "protocol/requests/prompt_encoding.h"

namespace lockstep {
namespace {

ToolUse ChooseCallableTools(const Conversation& conversation, const Dialect& dialect) {
  std::vector<ToolDefinition> callable;
  std::ranges::copy_if(conversation.tools, std::back_inserter(callable), [](const auto& tool) {
    return tool.loading != ToolDefinition::Loading::kDeferred;
  });
  // Agents send "auto" whether or not they have tools.
  ToolChoice choice = conversation.tool_choice;
  if (choice.mode == ToolChoice::Mode::kAuto) choice.mode.reset();
  ToolUse use = ChooseToolUse(callable, choice, dialect);
  use.bound |= conversation.tools_restricted && !use.tools.empty() &&
               dialect.strictness != ToolStrictness::kNever;
  return use;
}

// Claude Code reads the numbers in Anthropic's sentence, to shorten its history by as much.
int CutToRoom(int max_tokens, int prompt_tokens, int max_model_len) {
  const int room = max_model_len - prompt_tokens;
  if (room > 0) return std::min(max_tokens, room);
  throw RequestError("input_tokens",
                     "This model's maximum context length is {} tokens, with the reply. Shorten "
                     "the conversation (prompt is too long: {} tokens > {} maximum).",
                     max_model_len, prompt_tokens, max_model_len - 1);
}

}  // namespace

PreparedChat PrepareChat(ChatRequest request, const ApiContext& context) {
  Conversation& conversation = request.conversation;
  PreparedChat chat{.spec = ResolveSampling(std::move(request.sampling), context),
                    .named_tool = conversation.tool_choice.mode == ToolChoice::Mode::kNamed};
  OutputOptions output{.constraint = std::move(request.constraint),
                       .tool_use = ChooseCallableTools(conversation, context.dialect),
                       .include_reasoning = request.include_reasoning,
                       .thinking_token_budget = request.thinking_token_budget};

  for (const ToolDefinition& tool : conversation.tools) {
    if (tool.custom) chat.custom_tools.insert(tool.name);
  }

  GenerationSpec& spec = chat.spec;
  const int max_model_len = context.limits.max_model_len;
  const std::optional<int> max_tokens = spec.max_tokens;
  // A prompt that is truncated to fit must not make room for a reply that could never fit.
  if (request.cuts_max_tokens && max_tokens >= max_model_len) spec.max_tokens.reset();
  chat.prompt = context.chat.Render(std::move(conversation));
  if (request.prompt_tokens.empty()) {
    spec.prompts.push_back(
        EncodePrompt(chat.prompt.content, request.add_special_tokens, spec, context));
  } else {
    // The rules read only how the prompt ends, and its length has not been checked yet.
    const std::span<const TokenId> tokens = request.prompt_tokens;
    const auto end = tokens.last(std::min(Count(tokens), max_model_len));
    chat.prompt.content = {.text = context.tokenizer().Decode(end, false)};
    spec.prompts.push_back(std::move(request.prompt_tokens));
  }
  if (request.cuts_max_tokens && max_tokens) {
    spec.max_tokens = CutToRoom(*max_tokens, Count(spec.prompts.front()), max_model_len);
  }
  chat.rules = ChooseMessageRules(std::move(output), chat.prompt, spec, context);
  chat.choices = MakeChoices(spec, context);
  return chat;
}

int CountPromptTokens(Conversation conversation, bool add_special_tokens,
                      const ApiContext& context) {
  const PromptText prompt = context.chat.Render(std::move(conversation)).content;
  const int count = Count(context.tokenizer().Encode(prompt, add_special_tokens));
  CheckTokenizeLimit(count, context);
  return count;
}

Generation MakeGeneration(PreparedChat chat, std::unique_ptr<ReplyFormat> format, bool stream,
                          const ApiContext& context) {
  const GenerationSpec& spec = chat.spec;
  ReplyBuilder reply(std::move(format), spec.n, spec.n, stream);
  reply.Parse(chat.rules.syntax, context.vocabulary, spec.options.skip_special_tokens);
  reply.set_stream_interval(spec.stream_interval);
  return {std::move(chat.choices), std::move(reply), std::move(chat.rules.start_grammar)};
}

}  // namespace lockstep
