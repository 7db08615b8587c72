#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/json_fwd.h"
#include "cli/bench/client.h"
#include "cli/bench/event_stream.h"

namespace lockstep::bench {

struct DraftCounts {
  std::int64_t drafted = 0;
  std::int64_t accepted = 0;
};

// What a client saw of one request. Times count from when the request was due.
struct Measurement {
  std::optional<Seconds> first_token;
  // From the first event with tokens to the last, over the tokens that came after the first event.
  std::optional<Seconds> time_per_token;
  std::optional<Seconds> whole;  // Unless the run was interrupted first.
  std::vector<Seconds> pauses;   // Between events with tokens.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  bool counted = false;  // Whether the server counted the output. If not, an event is one token.
  std::optional<DraftCounts> drafts;
  std::string failure;
};

// One line that says why an exchange gave no reply, with the server's own message if it has one.
// Empty if the status was 200 and the answer whole.
std::string DescribeFailure(const ExchangeResult& result);

// Reads one streamed reply of chat or completions, in the dialects of OpenAI, vLLM and llama.cpp.
class ReplyMeter {
 public:
  explicit ReplyMeter(Seconds due) : due_(due) {}

  // Throws Error on an event that reports a failure or cannot be read.
  void Feed(std::string_view bytes, Seconds now);
  void End(const ExchangeResult& result, Seconds now);

  std::int64_t output_tokens() const { return total_.value_or(streamed_); }

  // So far, if the reply has not ended.
  Measurement Result() const;

 private:
  void ReadEvent(std::string_view data, Seconds now);
  void ReadChoices(const Json& choices, std::optional<std::int64_t> count, Seconds now);
  void ReadCounts(const Json& event);

  Seconds due_;
  EventStream events_;
  Measurement seen_;
  bool has_events_ = false;
  bool complete_ = false;
  Seconds last_token_{};
  std::int64_t first_tokens_ = 0;  // Of the first event.
  std::int64_t streamed_ = 0;
  std::map<std::int64_t, std::int64_t> by_choice_;
  std::optional<std::int64_t> total_;
};

}  // namespace lockstep::bench
