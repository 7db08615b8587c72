#include "protocol/requests/sampling_fields.h"

#include <algorithm>
#include <random>
#include <string_view>
#include <utility>

#include "protocol/requests/field.h"
#include "protocol/requests/request_limits.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

Field ItemAt(const char* list, int index) { return Field::At(fmt::format("{}[{}]", list, index)); }

void CheckShortTexts(const std::vector<std::string>& texts, int limit, const char* name) {
  Field::At(name).CheckItemCount(texts.size(), limit);
  for (int i = 0; i < Count(texts); ++i) ItemAt(name, i).CheckShortText(texts[i]);
}

void CheckBounds(const SamplingFields& fields) {
  const Field keep = Field::At("truncate_prompt_tokens");
  keep.CheckAtLeast(fields.truncation.keep, -1);
  if (fields.truncation.keep == 0) keep.Refuse("must be positive, or -1 for as many as fit.");
  Field::At("n").CheckAtLeast(fields.n, 1);
  if (fields.best_of > fields.n) {
    Field::At("best_of").Refuse("is not supported by this server. Leave it out.");
  }
  CheckShortTexts(fields.bad_words, limit::kBadWords, "bad_words");
  if (fields.allowed_token_ids && fields.allowed_token_ids->empty()) {
    Field::At("allowed_token_ids").Refuse("must not be empty.");
  }
  CheckShortTexts(fields.stop, limit::kStopStrings, fields.stop_field);
  const Field scored = Field::At("logprob_token_ids");
  scored.CheckItemCount(fields.logprob_token_ids.size(), limit::kLogprobTokenIds);
  if (!fields.logprob_token_ids.empty()) {
    if (!fields.logprobs) scored.Refuse("needs `logprobs`.");
    if (fields.max_tokens == 0) scored.Refuse("scores the output, so `max_tokens` must not be 0.");
  }
  Field::At("num_speculative_tokens").CheckAtLeast(fields.num_speculative_tokens, 0);
  if (fields.cache_salt) Field::At("cache_salt").CheckShortText(*fields.cache_salt);
  Field::At("stream_interval").CheckAtLeast(fields.stream_interval, 1);
  Field::At(fields.max_tokens_field).CheckAtLeast(fields.max_tokens, fields.echo ? 0 : 1);
}

std::uint64_t ChooseSeed(std::optional<std::int64_t> given, const ApiOptions& options) {
  if (given && *given != -1) return static_cast<std::uint64_t>(*given);
  // JavaScript can read a drawn seed exactly, and the seed of any choice too.
  constexpr std::uint64_t kLargest = (std::uint64_t{1} << 53) - limit::kChoices;
  if (options.draw_seed) return options.draw_seed() % kLargest;
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>(0, kLargest)(entropy);
}

// A word is banned bare, and after a space if that only changes its first token.
std::vector<std::vector<TokenId>> EncodeBadWords(const std::vector<std::string>& texts,
                                                 const ApiContext& context) {
  std::vector<std::vector<TokenId>> words;
  for (int i = 0; i < Count(texts); ++i) {
    std::string_view word = texts[i];
    word.remove_prefix(std::min(word.find_first_not_of(' '), word.size() - 1));
    std::vector<TokenId> bare = context.tokenizer().Encode(word, false);
    if (bare.empty()) ItemAt("bad_words", i).Refuse("has no tokens.");
    std::vector<TokenId> spaced = context.tokenizer().Encode(" " + std::string(word), false);
    if (spaced.size() == bare.size() && spaced[0] != bare[0]) words.push_back(std::move(spaced));
    words.push_back(std::move(bare));
  }
  return words;
}

// A prediction is only a source of drafts, so what could not fit in the context is left out.
std::vector<TokenId> EncodePrediction(std::string_view text, const ApiContext& context) {
  constexpr std::size_t kAmpleBytesPerToken = 16;
  std::size_t size = std::min(text.size(), kAmpleBytesPerToken * context.limits.max_model_len);
  while (size < text.size() && IsContinuationByte(text[size])) ++size;
  std::vector<TokenId> tokens = context.tokenizer().Encode(text.substr(0, size), false);
  std::erase_if(tokens, [&](TokenId token) { return ToIndex(token) >= context.limits.vocab_size; });
  return tokens;
}

// Keeps the first place of each token. The list is short.
std::vector<TokenId> WithoutRepeats(const std::vector<TokenId>& tokens) {
  std::vector<TokenId> distinct;
  for (const TokenId token : tokens) {
    if (std::ranges::find(distinct, token) == distinct.end()) distinct.push_back(token);
  }
  return distinct;
}

SamplingOptions TakeSamplingOptions(SamplingFields& fields, const ApiContext& context) {
  const GenerationDefaults& defaults = context.defaults;
  const auto choose = [](auto& value, const auto& given, const auto& configured) {
    value = given.value_or(configured.value_or(value));
  };
  SamplingOptions options;
  choose(options.temperature, fields.temperature, defaults.temperature);
  choose(options.top_p, fields.top_p, defaults.top_p);
  choose(options.top_k, fields.top_k, defaults.top_k);
  choose(options.min_p, fields.min_p, defaults.min_p);
  choose(options.repetition_penalty, fields.repetition_penalty, defaults.repetition_penalty);
  choose(options.presence_penalty, fields.presence_penalty, defaults.presence_penalty);
  choose(options.frequency_penalty, fields.frequency_penalty, defaults.frequency_penalty);
  options.seed = ChooseSeed(fields.seed, context.options);
  options.logit_bias = std::move(fields.logit_bias);
  options.bad_words = EncodeBadWords(fields.bad_words, context);
  if (fields.allowed_token_ids) options.allowed_token_ids = std::move(*fields.allowed_token_ids);
  return options;
}

}  // namespace

GenerationSpec ResolveSampling(SamplingFields fields, const ApiContext& context) {
  CheckBounds(fields);
  GenerationSpec spec{
      .truncation = fields.truncation,
      .n = fields.n,
      .max_tokens = fields.max_tokens,
      .stream_interval = std::max(fields.stream_interval, context.options.stream_interval)};
  Request& options = spec.options;
  options.sampling = TakeSamplingOptions(fields, context);
  if (spec.n > 1 && options.sampling.greedy()) {
    Field::At("n").Refuse("must be 1 at temperature 0, where every choice would be the same.");
  }
  if (!fields.stop.empty() && context.optional_tokenizer == nullptr) {
    Field::At(fields.stop_field)
        .Refuse(
            "cannot match, since the model has no tokenizer, which stop strings require. Use "
            "`stop_token_ids`.");
  }
  options.stopping = {.min_tokens = fields.min_tokens,
                      .stop = std::move(fields.stop),
                      .include_stop_str_in_output = fields.include_stop_str_in_output,
                      .stop_token_ids = std::move(fields.stop_token_ids),
                      .ignore_eos = fields.ignore_eos,
                      .repetition = fields.repetition};
  options.logprobs = fields.logprob_token_ids.empty() ? fields.logprobs : 0;
  options.logprob_token_ids = WithoutRepeats(fields.logprob_token_ids);
  options.prompt_logprobs = fields.prompt_logprobs;
  options.skip_special_tokens =
      fields.skip_special_tokens.value_or(context.defaults.skip_special_tokens.value_or(true));
  options.num_speculative_tokens = fields.num_speculative_tokens;
  if (fields.prediction) options.prediction = EncodePrediction(*fields.prediction, context);
  options.cache_key.salt = fields.cache_salt.value_or("");
  options.priority = fields.priority;
  return spec;
}

}  // namespace lockstep
