#include "protocol/requests/common_fields.h"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <string>
#include <vector>

#include <fmt/format.h>

#include "base/json.h"
#include "protocol/api_error.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

// Ignoring one of these would answer another question than the one asked.
void RefuseUnsupported(const Field& body) {
  const auto refuse_if = [&](const char* name, bool asked) {
    if (asked) body[name].Refuse("is not supported by this server. Leave it out.");
  };
  for (const char* name : {"functions", "logits_processors", "prompt_embeds", "audio"}) {
    const Field field = body[name];
    refuse_if(name, field && !(field.is_list() && field.json().empty()));
  }
  refuse_if("use_beam_search", body["use_beam_search"].Bool().value_or(false));
  if (body["resumable"].Bool().value_or(false)) {
    body["resumable"].Refuse("is for a streamed /v1/completions. Leave it out.");
  }
  refuse_if("suffix", !body["suffix"].String().value_or("").empty());
}

std::vector<TokenValue> ReadLogitBias(const Field& field, int vocab_size) {
  constexpr int kMostNamed = 8;
  std::vector<TokenValue> bias;
  std::vector<std::string> bad_keys;
  for (const Field& member : field.Members(vocab_size)) {
    const std::string_view key = member.key();
    std::int32_t id = 0;
    const auto [end, error] = std::from_chars(key.data(), key.data() + key.size(), id);
    if (error == std::errc() && end == key.data() + key.size()) {
      bias.push_back({TokenId{id}, *member.Float()});
    } else if (Count(bad_keys) < kMostNamed) {
      bad_keys.push_back(Quote(key));
    }
  }
  if (!bad_keys.empty()) {
    field.Refuse("must have token ids as its keys, not {}.", fmt::join(bad_keys, ", "));
  }
  return bias;
}

std::vector<std::string> ReadShortTexts(const Field& list, int limit) {
  std::vector<std::string> texts;
  for (const Field& item : list.Items(limit)) texts.emplace_back(item.ShortText());
  return texts;
}

std::vector<std::string> ReadStopStrings(const Field& stop) {
  if (stop.is_string()) return {std::string(stop.ShortText())};
  return ReadShortTexts(stop, limit::kStopStrings);
}

std::optional<std::string> ReadPrediction(const Field& field) {
  if (!field) return std::nullopt;
  if (field["type"].RequiredString() != "content") field["type"].Refuse("must be \"content\".");
  const Field content = field["content"].Required();
  if (content.is_string()) return content.RequiredString();
  std::string text;
  for (const Field& part : content.Items(limit::kListItems)) text += part["text"].RequiredString();
  return text;
}

Truncation ReadTruncation(const Field& body) {
  const std::optional<int> keep = body["truncate_prompt_tokens"].Int();
  const Field side = body["truncation_side"];
  const std::string_view cut = side.String().value_or("left");
  if (cut != "left" && cut != "right") side.Refuse(R"(must be "left" or "right".)");
  return {.keep = keep, .keep_first = cut == "right"};
}

}  // namespace

void CheckModel(const Field& body, const ApiContext& context) {
  CheckModelName(body["model"].String().value_or(""), context);
}

void CheckModelName(std::string_view model, const ApiContext& context) {
  const std::vector<std::string>& names = context.options.model_names;
  if (model.empty() || std::ranges::find(names, model) != names.end()) return;
  // Clients of OpenAI and vLLM recognise this error by its text.
  constexpr std::size_t kMostShown = 256;
  throw NotFoundError("model", "The model `{}{}` does not exist. Valid aliases: {}.",
                      model.substr(0, kMostShown), model.size() > kMostShown ? "..." : "",
                      fmt::join(names, ", "));
}

SamplingFields ReadSamplingFields(const Field& body, const ApiContext& context,
                                  const char* stop_field) {
  RefuseUnsupported(body);
  SamplingFields fields;
  fields.best_of = body["best_of"].Int();

  fields.temperature = body["temperature"].Float();
  fields.top_p = body["top_p"].Float();
  fields.top_k = body["top_k"].Int();
  fields.min_p = body["min_p"].Float();
  fields.repetition_penalty = body["repetition_penalty"].Float();
  fields.presence_penalty = body["presence_penalty"].Float();
  fields.frequency_penalty = body["frequency_penalty"].Float();
  fields.seed = body["seed"].Int64();
  fields.logit_bias = ReadLogitBias(body["logit_bias"], context.limits.vocab_size);
  fields.bad_words = ReadShortTexts(body["bad_words"], limit::kBadWords);
  if (const Field ids = body["allowed_token_ids"]) fields.allowed_token_ids = ids.Tokens();

  fields.min_tokens = body["min_tokens"].Int().value_or(0);
  fields.stop_field = stop_field;
  fields.stop = ReadStopStrings(body[stop_field]);
  fields.include_stop_str_in_output = body["include_stop_str_in_output"].Bool().value_or(false);
  fields.stop_token_ids = body["stop_token_ids"].Tokens();
  fields.ignore_eos = body["ignore_eos"].Bool().value_or(false);

  fields.skip_special_tokens = body["skip_special_tokens"].Bool();
  fields.stream_interval = body["stream_interval"].Int().value_or(1);
  fields.truncation = ReadTruncation(body);
  fields.num_speculative_tokens = body["num_speculative_tokens"].Int();
  fields.prediction = ReadPrediction(body["prediction"]);
  fields.cache_salt = body["cache_salt"].String();
  fields.priority = body["priority"].Int64().value_or(0);
  return fields;
}

SamplingFields ReadOpenAiSampling(const Field& body, const ApiContext& context) {
  SamplingFields fields = ReadSamplingFields(body, context);
  fields.n = body["n"].Int().value_or(1);
  fields.logprob_token_ids = body["logprob_token_ids"].Tokens();
  const Field repetition = body["repetition_detection"];
  fields.repetition = {.max_pattern_size = repetition["max_pattern_size"].Int().value_or(0),
                       .min_pattern_size = repetition["min_pattern_size"].Int().value_or(0),
                       .min_count = repetition["min_count"].Int().value_or(0)};
  return fields;
}

std::optional<int> ReadLogprobCount(const Field& field, const ApiContext& context) {
  const std::optional<int> given = field.IntAtLeast(-1);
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
