#include "protocol/openai/completions.h"

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "protocol/chat/output_rules.h"
#include "protocol/openai/openai_format.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/constraint_fields.h"
#include "protocol/requests/prompt_encoding.h"
#include "protocol/requests/request_limits.h"
#include "text/detokenizer.h"

namespace lockstep {
namespace {

constexpr int kDefaultMaxTokens = 16;

std::int64_t CountCharacters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

// Follows where each token of a text begins, in characters.
class TextCursor {
 public:
  TextCursor(const Vocabulary& vocabulary, bool skip_special_tokens, std::int64_t start)
      : detokenizer_(vocabulary, skip_special_tokens), offset_(start) {}

  // Returns the offset of `token`, and steps over it.
  std::int64_t Advance(TokenId token) {
    std::string text;
    detokenizer_.Append(token, text);
    return std::exchange(offset_, offset_ + CountCharacters(text));
  }

 private:
  Detokenizer detokenizer_;
  std::int64_t offset_;
};

class CompletionFormat final : public OpenAiFormat {
 public:
  // `echoes` has, for each prompt, the text that goes before a reply to it.
  CompletionFormat(OpenAiReplyOptions options, const GenerationSpec& spec,
                   std::vector<std::string> echoes, const ApiContext& context)
      : OpenAiFormat("text_completion", std::move(options), spec, context),
        vocabulary_(context.vocabulary),
        echoes_(std::move(echoes)) {
    for (const std::string& echo : echoes_) {
      const TextCursor cursor(vocabulary_, spec.options.skip_special_tokens, CountCharacters(echo));
      cursors_.insert(cursors_.end(), spec.n, cursor);
    }
  }

  std::int64_t request_bytes() const override {
    std::int64_t bytes = OpenAiFormat::request_bytes();
    for (const std::string& echo : echoes_) bytes += std::ssize(echo);
    return bytes;
  }

 private:
  void WriteContent(const ChoiceDelta& delta, JsonWriter& json) override {
    const bool echoes = delta.first && options().echo;
    json.Key("text").String((echoes ? echoes_[PromptIndex(delta.index)] : "") + delta.update.text);
    WritePromptData(delta, json);
    json.Key("logprobs");
    if (!options().logprobs) return json.Null();
    std::vector<ScoredToken> scored;
    if (echoes) scored = ScorePrompt(delta);
    for (const TokenRecord& record : delta.update.tokens) {
      scored.push_back({record.token, &*record.scores, cursors_[delta.index].Advance(record.token),
                        Count(record.scores->top)});
    }
    logprob_writer().WriteCompletion(std::move(scored), json);
  }

  bool HasContent(const ChoiceDelta& delta) const override { return !delta.update.text.empty(); }

  std::vector<ScoredToken> ScorePrompt(const ChoiceDelta& delta) const {
    const auto prompt = Prompt(delta.index);
    const std::string& echo = echoes_[PromptIndex(delta.index)];
    const std::int64_t end = CountCharacters(echo);
    TextCursor cursor(vocabulary_, /*skip_special_tokens=*/false, 0);
    // A special token that the tokenizer put in front is not in the text.
    const bool added =
        vocabulary_.IsSpecial(prompt[0]) && !echo.starts_with(vocabulary_.Bytes(prompt[0]));
    std::vector<ScoredToken> scored{{prompt[0], nullptr, added ? 0 : cursor.Advance(prompt[0])}};
    for (const TokenScores& scores : delta.update.prompt_scores) {
      const TokenId token = prompt[scored.size()];
      scored.push_back({token, &scores, std::min(cursor.Advance(token), end), *options().logprobs});
    }
    return scored;
  }

  const Vocabulary& vocabulary_;
  std::vector<std::string> echoes_;
  std::vector<TextCursor> cursors_;  // By choice.
};

// Each prompt is a string or a list of ids.
std::vector<Field> ListPrompts(const Field& field, const ApiContext& context) {
  if (field.Required().is_string() || field.HoldsNumbers()) return {field};
  if (!field.is_list()) field.Refuse("must be a string, a list of token ids, or a list of those.");
  std::vector<Field> prompts = field.Items(std::min(context.options.max_prompts, limit::kChoices));
  if (prompts.empty()) field.Refuse("must not be empty.");
  return prompts;
}

}  // namespace

std::unique_ptr<ReplyFormat> CreateCompletionFormat(OpenAiReplyOptions options,
                                                    const GenerationSpec& spec,
                                                    const ApiContext& context) {
  return std::make_unique<CompletionFormat>(std::move(options), spec,
                                            std::vector<std::string>(spec.prompts.size()), context);
}

CompletionRequest ReadCompletionRequest(const Field& body, std::string_view request_id,
                                        const ApiContext& context) {
  CheckModel(body, context);
  SamplingFields sampling = ReadOpenAiSampling(body, context);
  sampling.max_tokens = body["max_tokens"].Int();
  OpenAiReplyOptions reply = ReadReplyOptions(body, "cmpl-", request_id, context);
  reply.logprobs = ReadLogprobCount(body["logprobs"], context);
  sampling.echo = reply.echo;
  sampling.logprobs = reply.logprobs;
  sampling.prompt_logprobs =
      std::max(reply.prompt_logprobs, reply.echo ? reply.logprobs : std::nullopt);
  if (reply.echo && reply.return_prompt_ids) {
    // The prompt then comes back as ids, with its scores in `prompt_logprobs`, and not as text.
    reply.echo = false;
    if (!reply.prompt_logprobs) reply.prompt_logprobs = reply.logprobs;
  }
  if (const Field budget = body["thinking_token_budget"]; budget.Int().value_or(-1) != -1) {
    budget.Refuse("is for chat requests. Leave it out, or use /v1/chat/completions.");
  }
  return {std::move(sampling), ReadConstraint(body, context.options.dialect), std::move(reply)};
}

PreparedCompletion PrepareCompletion(CompletionRequest request, const ApiContext& context) {
  GenerationSpec spec = ResolveSampling(std::move(request.sampling), context);
  spec.fallback_max_tokens = kDefaultMaxTokens;
  GrammarStarter start_grammar;
  if (request.constraint) start_grammar = BindText(std::move(*request.constraint), spec, context);
  return {std::move(spec), std::move(request.reply), std::move(start_grammar)};
}

Generation ReadCompletion(const Field& body, std::string_view request_id,
                          const ApiContext& context) {
  auto [spec, options, start_grammar] =
      PrepareCompletion(ReadCompletionRequest(body, request_id, context), context);
  const bool add_special_tokens = body["add_special_tokens"].Bool().value_or(true);
  const std::vector<Field> prompts = ListPrompts(body["prompt"], context);
  std::vector<std::string> echoes(prompts.size());
  for (int i = 0; i < Count(prompts); ++i) {
    const std::optional<std::string_view> text =
        prompts[i].is_string() ? prompts[i].String() : std::nullopt;
    if (!text) {
      spec.prompts.push_back(prompts[i].Tokens());
    } else if (!options.echo) {
      spec.prompts.push_back(EncodePrompt(*text, add_special_tokens, spec, context));
    } else {
      EncodedPrompt prompt = EncodeEchoedPrompt(*text, add_special_tokens, spec, context);
      spec.prompts.push_back(std::move(prompt.tokens));
      echoes[i] = std::move(prompt.truncated_text).value_or(std::string(*text));
    }
  }
  Choices choices = MakeChoices(spec, context);

  // Ids can be decoded only now that they are truncated and checked.
  std::int64_t echoed_bytes = 0;
  for (int i = 0; options.echo && i < Count(prompts); ++i) {
    if (!prompts[i].is_string()) echoes[i] = context.tokenizer().Decode(spec.prompts[i], false);
    echoed_bytes += std::ssize(echoes[i]) * spec.n;
    CheckEchoSize(echoed_bytes);
  }
  const bool stream = options.stream;
  ReplyBuilder reply(
      std::make_unique<CompletionFormat>(std::move(options), spec, std::move(echoes), context),
      Count(choices), spec.n, stream);
  reply.set_stream_interval(spec.stream_interval);
  return {std::move(choices), std::move(reply), std::move(start_grammar)};
}

}  // namespace lockstep
