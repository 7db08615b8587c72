#include "protocol/openai/chat_completions.h"

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/json.h"
#include "protocol/chat/chat_fields.h"
#include "protocol/chat/chat_request.h"
#include "protocol/openai/chat_conversation.h"
#include "protocol/openai/chat_format.h"
#include "protocol/openai/openai_format.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

std::optional<int> ReadChatLogprobs(const Field& body, const ApiContext& context) {
  const int top = ReadLogprobCount(body["top_logprobs"], context).value_or(0);
  if (body["logprobs"].Bool().value_or(false)) return top;
  if (top > 0) body["top_logprobs"].Refuse("needs `logprobs` to be true.");
  return std::nullopt;
}

SamplingFields ReadChatSampling(const Field& body, const ApiContext& context) {
  SamplingFields sampling = ReadOpenAiSampling(body, context);
  if (body["max_completion_tokens"]) sampling.max_tokens_field = "max_completion_tokens";
  sampling.max_tokens = body[sampling.max_tokens_field].Int();
  sampling.logprobs = ReadChatLogprobs(body, context);
  return sampling;
}

ToolChoice ReadChatToolChoice(const Field& body) {
  ToolChoice choice{.parallel = body["parallel_tool_calls"].Bool().value_or(true)};
  if (const Field field = body["tool_choice"]; field.is_string()) {
    choice.mode = ReadToolChoiceMode(field.RequiredString(), field);
  } else if (field && field["type"].String() == "allowed_tools") {
    choice.mode =
        ReadToolChoiceMode(field["allowed_tools"]["mode"].String().value_or("auto"), field);
  } else if (field) {
    choice.mode = ToolChoice::Mode::kNamed;
    choice.name = ReadChatToolReference(field);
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

ChatRequest ReadChatRequest(const Field& body, const Field& messages,
                            const OpenAiReplyOptions& reply, const ApiContext& context) {
  CheckModel(body, context);
  ChatRequest request;
  request.sampling = ReadChatSampling(body, context);
  request.sampling.prompt_logprobs = reply.prompt_logprobs;
  request.constraint = ReadConstraint(body, context.options.dialect);
  request.conversation = ReadConversation(body, messages);
  request.conversation.tool_choice = ReadChatToolChoice(body);
  CheckStrictFields(body["tools"], request.conversation.tool_choice);
  ReadChatExtensions(body, request);
  return request;
}

Field ForwardedTokensField(const Field& body) {
  return body["kv_transfer_params"]["prompt_token_ids"];
}

bool WantsPromptText(const Field& body) {
  return body["return_prompt_text"].Bool().value_or(false);
}

// A router that has tokenised the prompt may pass the ids on. They bypass the template and all that
// keeps a user from spelling special tokens, so the operator must allow them. A reply that shows
// text of the prompt needs the messages all the same.
std::vector<TokenId> ReadForwardedTokens(const Field& body, const OpenAiReplyOptions& reply,
                                         const ApiContext& context) {
  const Field field = ForwardedTokensField(body);
  if (!field || !context.options.enable_prompt_token_ids) return {};
  if (reply.echo || WantsPromptText(body)) return {};
  std::vector<TokenId> tokens = field.Tokens();
  if (tokens.empty()) field.Refuse("must not be empty.");
  for (const TokenId token : tokens) {
    ValidateToken(token, context.limits.vocab_size, "kv_transfer_params");
  }
  return tokens;
}

void HideOutputTokens(OpenAiReplyOptions& reply) {
  reply.return_output_ids = false;
  reply.logprobs.reset();
}

// Adds what the reply shows of `chat` to `shown`. `bytes` counts such text over all choices.
void Show(const PreparedChat& chat, const Field& body, const OpenAiReplyOptions& reply,
          ChatReplyOptions& shown, std::int64_t& bytes) {
  ShownConversation conversation{.role = chat.prompt.reply_role,
                                 .past_calls = chat.prompt.past_calls};
  if (reply.echo) conversation.echo = chat.prompt.opening;
  bytes += std::ssize(conversation.echo) * chat.spec.n;
  CheckEchoSize(bytes);
  if (WantsPromptText(body)) {
    conversation.prompt_text = chat.prompt.content.text;
    bytes += std::ssize(*conversation.prompt_text) * (shown.batch ? chat.spec.n : 1);
    CheckEchoSize(bytes, "return_prompt_text");
  }
  shown.conversations.push_back(std::move(conversation));
  shown.named_tool = chat.named_tool;
  shown.custom_tools = chat.custom_tools;
  shown.call_markup = chat.rules.syntax.calls;
}

std::vector<Field> ListConversations(const Field& body, const ApiContext& context) {
  const Field messages = body["messages"].Required();
  std::vector<Field> conversations =
      messages.Items(std::min(context.options.max_prompts, limit::kChoices));
  if (conversations.empty()) messages.Refuse("must hold at least one conversation.");
  for (const Field& conversation : conversations) {
    if (!conversation.is_list()) conversation.Refuse("must be a list of messages.");
  }
  return conversations;
}

std::vector<ToolDefinition::Loading> LoadingOfTools(const Conversation& conversation) {
  std::vector<ToolDefinition::Loading> loading(conversation.tools.size());
  std::ranges::transform(conversation.tools, loading.begin(), &ToolDefinition::loading);
  return loading;
}

// The conversations of a batch share their constraint and tools, so their grammars differ only in
// the reasoning that comes first. Each kind is compiled once, even if it is too large to be cached.
std::vector<PromptGrammar> GroupGrammars(std::vector<MessageRules> rules) {
  std::vector<PromptGrammar> grammars;
  std::map<std::pair<bool, int>, int> places;
  for (int i = 0; i < Count(rules); ++i) {
    if (!rules[i].start_grammar) continue;
    const std::pair kind(rules[i].syntax.starts_in_answer, rules[i].budget_left);
    const auto [place, added] = places.emplace(kind, Count(grammars));
    if (added) grammars.push_back({.start = std::move(rules[i].start_grammar)});
    grammars[place->second].prompts.push_back(i);
  }
  return grammars;
}

}  // namespace

Generation ReadChatCompletion(const Field& body, std::string_view request_id,
                              const ApiContext& context) {
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  ChatRequest request = ReadChatRequest(body, body["messages"], options, context);
  request.prompt_tokens = ReadForwardedTokens(body, options, context);
  options.logprobs = request.sampling.logprobs;

  PreparedChat chat = PrepareChat(std::move(request), context);
  if (chat.rules.hides_reasoning()) HideOutputTokens(options);
  ChatReplyOptions shown;
  std::int64_t shown_bytes = 0;
  Show(chat, body, options, shown, shown_bytes);
  auto format = CreateChatFormat(options, std::move(shown), chat.spec, context);
  return MakeGeneration(std::move(chat), std::move(format), options.stream, context);
}

std::int64_t RepeatedBatchBytes(const Field& body) {
  const Field messages = body["messages"];
  if (!messages.is_list()) return 0;
  std::int64_t shared = 0;
  for (const auto& [name, value] : body.json().items()) {
    if (name != "messages") shared += std::ssize(name) + std::ssize(DumpJson(value));
  }
  return shared * std::max<std::int64_t>(std::ssize(messages.json()) - 1, 0);
}

// Each conversation is prepared as a request of its own would be, so it gets that request's reply.
Generation ReadChatBatch(const Field& body, std::string_view request_id,
                         const ApiContext& context) {
  OpenAiReplyOptions options = ReadReplyOptions(body, "chatcmpl-", request_id, context);
  const std::vector<Field> conversations = ListConversations(body, context);
  if (const Field ids = ForwardedTokensField(body)) ids.Refuse("cannot be used in a batch.");
  if (RepeatedBatchBytes(body) > limit::kTextBytes) {
    body["messages"].Refuse(
        "has so many conversations that the other fields, repeated for each, exceed {} bytes. "
        "Split the batch.",
        limit::kTextBytes);
  }

  std::optional<GenerationSpec> spec;
  std::vector<MessageRules> rules;
  ChatReplyOptions shown{.batch = true};
  std::int64_t shown_bytes = 0;
  std::vector<ToolDefinition::Loading> first_loading;
  for (const Field& messages : conversations) {
    ChatRequest request = ReadChatRequest(body, messages, options, context);
    if (!spec) first_loading = LoadingOfTools(request.conversation);
    if (LoadingOfTools(request.conversation) != first_loading) {
      messages.Refuse("loads other deferred tools than the first conversation. Split the batch.");
    }
    options.logprobs = request.sampling.logprobs;
    if (spec) request.sampling.seed = static_cast<std::int64_t>(spec->options.sampling.seed);
    PreparedChat chat = PrepareChat(std::move(request), context);
    if (chat.rules.hides_reasoning()) HideOutputTokens(options);
    Show(chat, body, options, shown, shown_bytes);
    rules.push_back(std::move(chat.rules));
    if (spec) {
      spec->prompts.push_back(std::move(chat.spec.prompts.front()));
    } else {
      spec = std::move(chat.spec);
    }
  }

  Choices choices = MakeChoices(*spec, context);
  ReplyBuilder reply(CreateChatFormat(options, std::move(shown), *spec, context), choices.size(),
                     spec->n, options.stream);
  reply.set_stream_interval(spec->stream_interval);
  for (int i = 0; i < Count(rules); ++i) {
    reply.Parse(i, rules[i].syntax, context.vocabulary, spec->options.skip_special_tokens);
  }
  return {.choices = std::move(choices),
          .reply = std::move(reply),
          .prompt_grammars = GroupGrammars(std::move(rules))};
}

}  // namespace lockstep
