#include "cli/bench/reply_meter.h"

#include <algorithm>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "text/utf8.h"

namespace lockstep::bench {
namespace {

constexpr std::size_t kMaxQuotedBytes = 240;
constexpr std::int64_t kMaxCount = std::int64_t{1} << 32;

// Null unless `object` is one and has `key`.
const Json& At(const Json& object, const char* key) {
  static const Json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

std::optional<std::int64_t> CountAt(const Json& object, const char* key) {
  const Json& value = At(object, key);
  if (!value.is_number_integer()) return std::nullopt;
  return std::clamp<std::int64_t>(value.get<std::int64_t>(), 0, kMaxCount);
}

bool HasOutput(const Json& choice) {
  const auto filled = [](const Json& value) {
    return value.is_string() ? !value.get_ref<const std::string&>().empty() : !value.empty();
  };
  const Json& delta = At(choice, "delta");
  return filled(At(choice, "text")) || filled(At(delta, "content")) ||
         filled(At(delta, "reasoning")) || filled(At(delta, "reasoning_content")) ||
         filled(At(delta, "tool_calls"));
}

// A server's words, made short and safe for a terminal.
std::string Quote(std::string_view text) {
  text = text.substr(0, text.find_last_not_of(" \r\n") + 1);
  std::string quoted;
  AppendCharacters(text.substr(0, kMaxQuotedBytes), quoted);
  return EscapeControls(quoted) + (text.size() > kMaxQuotedBytes ? "..." : "");
}

std::string MessageOf(std::string_view body) {
  try {
    const Json answer = ParseJson(body);
    const Json& error = At(answer, "error");
    for (const Json* text :
         {&At(error, "message"), &error, &At(answer, "message"), &At(answer, "detail")}) {
      if (text->is_string()) return Quote(text->get_ref<const std::string&>());
    }
    return Quote(body);
  } catch (const Error&) {
    return Quote(body);
  }
}

}  // namespace

std::string DescribeFailure(const ExchangeResult& result) {
  if (result.status == 0 || result.status == 200) return result.fault;
  const char* advice = "";
  if (result.status == 401 || result.status == 403) advice = " (check --api-key)";
  if (result.status / 100 == 3) advice = " (a redirect: give its target as --url)";
  const std::string message = MessageOf(result.start);
  return fmt::format("HTTP {}{}{}{}", result.status, advice, message.empty() ? "" : ": ", message);
}

void ReplyMeter::Feed(std::string_view bytes, Seconds now) {
  events_.Feed(bytes, [&](std::string_view data) { ReadEvent(data, now); });
}

void ReplyMeter::End(const ExchangeResult& result, Seconds now) {
  seen_.whole = now - due_;
  seen_.failure = DescribeFailure(result);
  if (!seen_.failure.empty()) return;
  try {
    events_.Finish([&](std::string_view data) { ReadEvent(data, now); });
    if (!has_events_) throw Error("The answer is not a stream: {}", MessageOf(result.start));
    if (!complete_) throw Error("The stream ended with neither a finish_reason nor [DONE].");
  } catch (const Error& error) {
    seen_.failure = error.what();
  }
}

void ReplyMeter::ReadEvent(std::string_view data, Seconds now) {
  has_events_ = true;
  if (data.starts_with("[DONE]")) {
    complete_ = true;
    return;
  }
  Json event;
  try {
    event = ParseJson(data);
  } catch (const Error&) {
    throw Error("An event is not JSON: {}", Quote(data));
  }
  if (!At(event, "error").is_null() || At(event, "object") == "error") {
    throw Error("The stream reported: {}", MessageOf(data));
  }
  const Json& choices = At(event, "choices");
  const auto count = CountAt(At(event, "usage"), "completion_tokens");
  if (count) seen_.counted = true;
  if (choices.is_array() && !choices.empty()) {
    ReadChoices(choices, count, now);
  } else if (count) {
    total_ = count;
  }
  ReadCounts(event);
}

// `count` is of the choice's tokens so far. vLLM gives it in each event, others only in the last.
void ReplyMeter::ReadChoices(const Json& choices, std::optional<std::int64_t> count, Seconds now) {
  const Json& choice = choices.front();
  const bool finished = !At(choice, "finish_reason").is_null();
  complete_ = complete_ || finished;
  std::int64_t& so_far = by_choice_[CountAt(choice, "index").value_or(0)];
  const bool output = HasOutput(choice);
  const std::int64_t added = count ? *count - so_far : (output ? 1 : 0);
  so_far += added;
  streamed_ += added;
  if (!output && added <= 0) return;
  if (seen_.first_token) {
    seen_.pauses.push_back(now - last_token_);
  } else {
    seen_.first_token = now - due_;
    first_tokens_ = std::max<std::int64_t>(added, 1);
  }
  last_token_ = now;
}

void ReplyMeter::ReadCounts(const Json& event) {
  const Json& usage = At(event, "usage");
  seen_.prompt_tokens = CountAt(usage, "prompt_tokens").value_or(seen_.prompt_tokens);
  seen_.cached_tokens =
      CountAt(At(usage, "prompt_tokens_details"), "cached_tokens").value_or(seen_.cached_tokens);

  const Json& details = At(usage, "completion_tokens_details");
  const Json& timings = At(event, "timings");
  if (const auto drafted = CountAt(timings, "draft_n")) {
    seen_.drafts = {*drafted, CountAt(timings, "draft_n_accepted").value_or(0)};
  } else if (const auto accepted = CountAt(details, "accepted_prediction_tokens")) {
    seen_.drafts = {*accepted + CountAt(details, "rejected_prediction_tokens").value_or(0),
                    *accepted};
  }
}

Measurement ReplyMeter::Result() const {
  Measurement result = seen_;
  result.output_tokens = output_tokens();
  // Choices run side by side.
  const auto choices = static_cast<double>(by_choice_.size());
  const double later = static_cast<double>(result.output_tokens) / std::max(choices, 1.0) -
                       static_cast<double>(first_tokens_);
  if (!result.pauses.empty() && later > 0) {
    result.time_per_token = (last_token_ - due_ - *result.first_token) / later;
  }
  return result;
}

}  // namespace lockstep::bench
