#include "protocol/openai/openai_format.h"

#include <ctime>
#include <utility>
#include <variant>

#include "base/json.h"
#include "protocol/replies/request_id.h"
#include "protocol/requests/common_fields.h"
#include "protocol/requests/request_limits.h"

namespace lockstep {
namespace {

ReplyText Event(ReplyText data) {
  return ReplyText("data: ") + std::move(data) + ReplyText("\n\n");
}

ReplyText Done() { return Event(ReplyText("[DONE]")); }

void WriteStopReason(const std::optional<Finish>& finish, JsonWriter& json) {
  json.Key("stop_reason");
  const auto* cause = finish ? &finish->stop_reason : nullptr;
  if (const auto* text = std::get_if<std::string>(cause)) {
    json.String(*text);
  } else if (const auto* token = std::get_if<TokenId>(cause)) {
    json.Int(ToIndex(*token));
  } else {
    json.Null();
  }
}

// The weights never change while a server runs, so one span has all the tokens, under the label
// that vLLM gives to the weights that it starts with.
void WriteWeightVersions(const Update& update, JsonWriter& json) {
  json.Key("weight_versions");
  if (!update.finish) return json.Null();
  json.Array([&] {
    if (update.usage.completion_tokens == 0) return;
    json.Object([&] {
      json.Key("version").String("default");
      json.Key("start").Int(0);
      json.Key("end").Int(update.usage.completion_tokens);
    });
  });
}

}  // namespace

OpenAiReplyOptions ReadEnvelopeOptions(const Field& body, std::string_view id_prefix,
                                       std::string_view request_id, const ApiContext& context) {
  const auto flag = [](const Field& field) { return field.Bool().value_or(false); };
  const Field stream_options = body["stream_options"];
  const bool forced = context.options.force_include_usage;
  const bool include_usage = flag(stream_options["include_usage"]) || forced;
  const bool return_token_ids = flag(body["return_token_ids"]);
  OpenAiReplyOptions options{
      .id =
          std::string(id_prefix) + MakeRequestId(body["request_id"].String().value_or(request_id)),
      .created = std::time(nullptr),
      .stream = flag(body["stream"]),
      .include_usage = include_usage,
      .continuous_usage =
          (flag(stream_options["continuous_usage_stats"]) && include_usage) || forced,
      .return_prompt_ids = return_token_ids,
      .return_output_ids = return_token_ids};
  if (stream_options && !stream_options.json().empty() && !options.stream) {
    stream_options.Refuse("needs `stream` to be true.");
  }
  return options;
}

OpenAiReplyOptions ReadReplyOptions(const Field& body, std::string_view id_prefix,
                                    std::string_view request_id, const ApiContext& context) {
  OpenAiReplyOptions options = ReadEnvelopeOptions(body, id_prefix, request_id, context);
  options.echo = body["echo"].Bool().value_or(false);
  options.return_weight_versions = body["return_weight_versions"].Bool().value_or(false);
  options.tokens_as_ids = body["return_tokens_as_token_ids"].Bool().value_or(
      context.options.return_tokens_as_token_ids);
  options.prompt_logprobs = ReadLogprobCount(body["prompt_logprobs"], context);
  if (options.stream && options.prompt_logprobs > 0) {
    body["prompt_logprobs"].Refuse("cannot be positive when `stream` is true.");
  }
  return options;
}

void CheckEchoSize(std::int64_t bytes, const char* field) {
  if (bytes <= limit::kEchoBytes) return;
  Field::At(field).Refuse("would repeat more than {} bytes. Split the request.", limit::kEchoBytes);
}

OpenAiFormat::OpenAiFormat(const char* object, OpenAiReplyOptions options, GenerationSpec spec,
                           const ApiContext& context)
    : object_(object),
      options_(std::move(options)),
      spec_(std::move(spec)),
      context_(context),
      logprob_writer_(context.vocabulary, options_.tokens_as_ids),
      metrics_(context),
      measured_(Count(spec_.prompts) * spec_.n == 1 && !options_.segment) {}

void OpenAiFormat::Observe(const Update& update) {
  if (measured_) metrics_.Observe(update);
}

ReplyText OpenAiFormat::Whole(std::span<const ChoiceDelta> choices, const ReplyUsage& usage) {
  return Envelope(choices, &usage);
}

ReplyText OpenAiFormat::StreamDelta(const ChoiceDelta& delta) {
  if (HasContent(delta)) metrics_.ObserveContent();
  ReplyUsage usage;
  usage.Add(delta, /*with_prompt=*/true);
  return Event(Envelope({&delta, 1}, options_.continuous_usage ? &usage : nullptr));
}

ReplyText OpenAiFormat::StreamEnd(const ReplyUsage& usage) {
  return (options_.include_usage ? Event(Envelope({}, &usage)) : ReplyText()) + Done();
}

ReplyText OpenAiFormat::StreamError(const ApiError& error) {
  return Event(ErrorBody(error)) + Done();
}

std::int64_t OpenAiFormat::request_bytes() const {
  std::int64_t bytes = BytesOf(spec_.options);
  for (const auto& prompt : spec_.prompts) bytes += std::ssize(std::as_bytes(std::span(prompt)));
  return bytes;
}

ReplyText OpenAiFormat::Envelope(std::span<const ChoiceDelta> choices, const ReplyUsage* usage) {
  return ReplyText::Object([&](JsonWriter& json) {
    json.Key("id").String(options_.id);
    json.Key("object").String(object_);
    WriteHeading(json);
    json.Key("created").Int(options_.created);
    json.Key("model").String(context_.options.model_names.front());
    json.Key("system_fingerprint");
    context_.options.hide_fingerprint ? json.Null() : json.String(context_.fingerprint);
    json.Key("choices").List(Count(choices), [this, choices](int index, JsonWriter& item) {
      item.Object([&] { WriteChoice(choices[index], item); });
    });
    if (usage != nullptr) json.Key("usage").Object([&] { WriteUsage(*usage, json); });
    if (!options_.stream || choices.empty()) WriteMetrics(json);
    if (!std::exchange(opened_, true)) {
      json.Key("seed").Int(static_cast<std::int64_t>(spec_.options.sampling.seed));
      WriteOpening(choices.front(), json);
    }
  });
}

void OpenAiFormat::WriteChoice(const ChoiceDelta& delta, JsonWriter& json) {
  json.Key("index").Int(delta.index);
  if (options_.segment) json.Key("segment").Int(*options_.segment);
  WriteContent(delta, json);
  json.Key("finish_reason");
  delta.update.finish ? json.String(FinishName(delta)) : json.Null();
  WriteStopReason(delta.update.finish, json);
  if (options_.return_weight_versions) WriteWeightVersions(delta.update, json);
  json.Key("token_ids");
  if (!options_.return_output_ids) return json.Null();
  json.Array([&] {
    for (const TokenRecord& record : delta.update.tokens) json.Int(ToIndex(record.token));
  });
}

void OpenAiFormat::WritePromptData(const ChoiceDelta& delta, JsonWriter& json) const {
  const auto prompt = Prompt(delta.index);
  json.Key("prompt_token_ids");
  (delta.first && options_.return_prompt_ids) ? json.Tokens(prompt) : json.Null();
  json.Key("prompt_logprobs");
  if (!delta.first || !options_.prompt_logprobs) return json.Null();
  logprob_writer_.WritePrompt(prompt, delta.update.prompt_scores, *options_.prompt_logprobs, json);
}

// As in vLLM, a whole reply has nulls for what is unknown, and a stream's last event leaves it out.
void OpenAiFormat::WriteMetrics(JsonWriter& json) const {
  using enum RequestMetrics::Unknowns;
  if (measured_) return metrics_.Write(options_.stream ? kLeftOut : kNull, json);
  if (metrics_.enabled() && !options_.stream) json.Key("metrics").Null();
}

void OpenAiFormat::WriteUsage(const ReplyUsage& usage, JsonWriter& json) const {
  json.Key("prompt_tokens").Int(usage.prompt_tokens);
  json.Key("completion_tokens").Int(usage.completion_tokens);
  json.Key("total_tokens").Int(usage.prompt_tokens + usage.completion_tokens);
  if (context_.options.enable_prompt_tokens_details) {
    json.Key("prompt_tokens_details").Object([&] {
      json.Key("cached_tokens").Int(usage.cached_tokens);
      json.Key("created_cache_tokens").Int(usage.created_cache_tokens);
    });
  }
  json.Key("completion_tokens_details").Object([&] {
    json.Key("accepted_prediction_tokens").Int(usage.accepted_draft_tokens);
    json.Key("rejected_prediction_tokens").Int(usage.rejected_draft_tokens);
    if (context_.dialect.reasoning != nullptr) {
      json.Key("reasoning_tokens").Int(usage.reasoning_tokens);
    }
  });
}

}  // namespace lockstep
