#include "protocol/openai/openai_request.h"

#include <algorithm>
#include <charconv>
#include <random>
#include <string>
#include <utility>
#include <vector>

#include "protocol/api_error.h"
#include "protocol/request_limits.h"
#include "text/utf8.h"

namespace lockstep {
namespace {

// Ignoring one of these would answer another question than the one asked.
void RefuseUnsupported(const Field& body, int n) {
  const auto refuse_if = [&](const char* name, bool asked) {
    if (asked) body[name].Refuse("is not supported by this server. Leave it out.");
  };
  for (const char* name : {"functions", "repetition_detection", "logits_processors",
                           "prompt_embeds", "audio", "logprob_token_ids"}) {
    refuse_if(name, static_cast<bool>(body[name]));
  }
  refuse_if("use_beam_search", body["use_beam_search"].Bool().value_or(false));
  if (body["resumable"].Bool().value_or(false)) {
    body["resumable"].Refuse("is for a streamed /v1/completions. Leave it out.");
  }
  refuse_if("suffix", !body["suffix"].String().value_or("").empty());
  refuse_if("best_of", body["best_of"].Int().value_or(n) > n);
}

std::uint64_t ReadSeed(const Field& field, const ApiOptions& options) {
  const std::int64_t seed = field.Int64().value_or(-1);
  if (seed != -1) return static_cast<std::uint64_t>(seed);
  // JavaScript can read this exactly, and the seed of any choice too.
  constexpr std::uint64_t kLargest = (std::uint64_t{1} << 53) - limit::kChoices;
  if (options.draw_seed) return options.draw_seed() % kLargest;
  thread_local std::random_device entropy;
  return std::uniform_int_distribution<std::uint64_t>(0, kLargest)(entropy);
}

std::vector<TokenValue> ReadLogitBias(const Field& field, int vocab_size) {
  std::vector<TokenValue> bias;
  for (const auto& [key, value] : field.Members(vocab_size)) {
    std::int32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error != std::errc() || end != key.data() + key.size()) {
      field.Refuse("has the key {}, which is not a token id.", Quote(key));
    }
    bias.push_back({TokenId{id}, *value.Float()});
  }
  return bias;
}

// A word is banned bare, and after a space if that only changes its first token.
std::vector<std::vector<TokenId>> ReadBadWords(const Field& field, const ApiContext& context) {
  std::vector<std::vector<TokenId>> words;
  for (const Field& item : field.Items(limit::kBadWords)) {
    std::string_view word = item.ShortText();
    word.remove_prefix(std::min(word.find_first_not_of(' '), word.size() - 1));
    std::vector<TokenId> bare = context.tokenizer().Encode(word, false);
    if (bare.empty()) item.Refuse("has no tokens.");
    std::vector<TokenId> spaced = context.tokenizer().Encode(" " + std::string(word), false);
    if (spaced.size() == bare.size() && spaced[0] != bare[0]) words.push_back(std::move(spaced));
    words.push_back(std::move(bare));
  }
  return words;
}

SamplingOptions ReadSampling(const Field& body, const ApiContext& context) {
  const GenerationDefaults& defaults = context.defaults;
  SamplingOptions options;
  const auto read = [&](const char* name, float& value, std::optional<float> configured) {
    value = body[name].Float().value_or(configured.value_or(value));
  };
  read("temperature", options.temperature, defaults.temperature);
  read("top_p", options.top_p, defaults.top_p);
  read("min_p", options.min_p, defaults.min_p);
  read("repetition_penalty", options.repetition_penalty, defaults.repetition_penalty);
  read("presence_penalty", options.presence_penalty, defaults.presence_penalty);
  read("frequency_penalty", options.frequency_penalty, defaults.frequency_penalty);
  options.top_k = body["top_k"].Int().value_or(defaults.top_k.value_or(options.top_k));
  options.seed = ReadSeed(body["seed"], context.options);
  options.logit_bias = ReadLogitBias(body["logit_bias"], context.limits.vocab_size);
  options.bad_words = ReadBadWords(body["bad_words"], context);
  const Field allowed = body["allowed_token_ids"];
  options.allowed_token_ids = allowed.Tokens();
  if (allowed && options.allowed_token_ids.empty()) allowed.Refuse("must not be empty.");
  return options;
}

StopOptions ReadStopping(const Field& body) {
  StopOptions options{
      .min_tokens = body["min_tokens"].Int().value_or(0),
      .include_stop_str_in_output = body["include_stop_str_in_output"].Bool().value_or(false),
      .stop_token_ids = body["stop_token_ids"].Tokens(),
      .ignore_eos = body["ignore_eos"].Bool().value_or(false)};
  const Field stop = body["stop"];
  for (const Field& item : stop.is_string() ? std::vector{stop} : stop.Items(limit::kStopStrings)) {
    options.stop.emplace_back(item.ShortText());
  }
  return options;
}

// It is only a source of drafts, so what could not fit in the context is left out.
std::vector<TokenId> ReadPrediction(const Field& field, const ApiContext& context) {
  if (!field) return {};
  if (field["type"].Required().String() != "content") field["type"].Refuse("must be \"content\".");
  const Field content = field["content"].Required();
  std::string text(content.is_string() ? *content.String() : "");
  if (!content.is_string()) {
    for (const Field& part : content.Items(limit::kListItems))
      text += *part["text"].Required().String();
  }
  constexpr std::size_t kAmpleBytesPerToken = 16;
  std::size_t size = std::min(text.size(), kAmpleBytesPerToken * context.limits.max_model_len);
  while (size < text.size() && IsContinuationByte(text[size])) ++size;
  text.resize(size);
  std::vector<TokenId> tokens = context.tokenizer().Encode(text, false);
  std::erase_if(tokens, [&](TokenId token) { return ToIndex(token) >= context.limits.vocab_size; });
  return tokens;
}

Truncation ReadTruncation(const Field& body) {
  const Field keep = body["truncate_prompt_tokens"];
  if (ReadAtLeast(keep, -1) == 0) keep.Refuse("must be positive, or -1 for as many as fit.");
  const Field side = body["truncation_side"];
  const std::string_view cut = side.String().value_or("left");
  if (cut != "left" && cut != "right") side.Refuse(R"(must be "left" or "right".)");
  return {.keep = keep.Int(), .keep_first = cut == "right"};
}

}  // namespace

void CheckModel(const Field& body, const ApiContext& context) {
  CheckModelName(body["model"].String().value_or(""), context);
}

void CheckModelName(std::string_view model, const ApiContext& context) {
  const std::vector<std::string>& names = context.options.model_names;
  if (model.empty() || std::ranges::find(names, model) != names.end()) return;
  throw NotFoundError("model", "The model {} does not exist. This server has {}.", Quote(model),
                      Quote(names.front()));
}

GenerationSpec ReadGenerationFields(const Field& body, const ApiContext& context) {
  CheckModel(body, context);
  GenerationSpec spec{.truncation = ReadTruncation(body),
                      .n = ReadAtLeast(body["n"], 1).value_or(1)};
  RefuseUnsupported(body, spec.n);
  Request& options = spec.options;
  options.sampling = ReadSampling(body, context);
  if (spec.n > 1 && options.sampling.greedy()) {
    body["n"].Refuse("must be 1 at temperature 0, where every choice would be the same.");
  }
  options.stopping = ReadStopping(body);
  if (!options.stopping.stop.empty() && context.optional_tokenizer == nullptr) {
    body["stop"].Refuse("cannot match, since the model has no tokenizer. Use `stop_token_ids`.");
  }
  options.skip_special_tokens = body["skip_special_tokens"].Bool().value_or(
      context.defaults.skip_special_tokens.value_or(true));
  options.num_speculative_tokens = ReadAtLeast(body["num_speculative_tokens"], 0);
  options.prediction = ReadPrediction(body["prediction"], context);
  if (body["cache_salt"]) options.cache_key.salt = body["cache_salt"].ShortText();
  spec.stream_interval = std::max(ReadAtLeast(body["stream_interval"], 1).value_or(1),
                                  context.options.stream_interval);
  options.priority = body["priority"].Int64().value_or(0);
  return spec;
}

void CheckEchoSize(const Field& body, std::int64_t bytes) {
  if (bytes <= limit::kEchoBytes) return;
  body["echo"].Refuse("would repeat more than {} bytes. Split the request.", limit::kEchoBytes);
}

std::optional<int> ReadAtLeast(const Field& field, int least) {
  const std::optional<int> value = field.Int();
  if (value && *value < least) field.Refuse("must be at least {}, not {}.", least, *value);
  return value;
}

std::optional<int> ReadLogprobCount(const Field& field, const ApiContext& context) {
  const std::optional<int> given = ReadAtLeast(field, -1);
  if (!given) return std::nullopt;
  const int all = context.limits.vocab_size;
  const int count = *given == -1 ? all : *given;
  const int most = context.options.max_logprobs;
  if (most != -1 && count > most) {
    field.Refuse("asks for {} alternatives, and --max-logprobs allows {}.", count, most);
  }
  return std::min(count, all);
}

}  // namespace lockstep
