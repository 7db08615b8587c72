#include "protocol/chat/chat_request.h"

#include <utility>

#include "protocol/requests/prompt_encoding.h"

namespace lockstep {

PreparedChat PrepareChat(ChatRequest request, const ApiContext& context) {
  Conversation& conversation = request.conversation;
  PreparedChat chat{.spec = ResolveSampling(std::move(request.sampling), context),
                    .named_tool = conversation.tool_choice.mode == ToolChoice::Mode::kNamed};
  OutputOptions output{
      .constraint = std::move(request.constraint),
      .tool_use = ChooseToolUse(conversation.tools, conversation.tool_choice, context.dialect),
      .include_reasoning = request.include_reasoning,
      .thinking_token_budget = request.thinking_token_budget};

  GenerationSpec& spec = chat.spec;
  chat.prompt = context.chat.Render(std::move(conversation));
  if (request.prompt_tokens.empty()) {
    spec.prompts.push_back(
        EncodePrompt(chat.prompt.content, request.add_special_tokens, spec, context));
  } else {
    chat.prompt.content = {.text = context.tokenizer().Decode(request.prompt_tokens, false)};
    spec.prompts.push_back(std::move(request.prompt_tokens));
  }
  chat.rules = ChooseMessageRules(std::move(output), chat.prompt, spec, context);
  chat.choices = MakeChoices(spec, context);
  return chat;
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
