#include "protocol/replies/request_metrics.h"

#include <numeric>

namespace lockstep {

RequestMetrics::RequestMetrics(const ApiContext& context)
    : timed_(context.options.per_request_metrics), drafts_(context.options.draft_metrics) {
  if (drafts_ != DraftMetrics::kNone) histogram_.resize(context.limits.num_speculative_tokens + 1);
}

void RequestMetrics::Observe(const Update& update) {
  const int accepted = update.usage.accepted_draft_tokens - usage_.accepted_draft_tokens;
  const int drafted = accepted + update.usage.rejected_draft_tokens - usage_.rejected_draft_tokens;
  usage_ = update.usage;
  timing_ = update.timing;
  if (drafts_ == DraftMetrics::kNone || drafted <= 0) return;
  ++histogram_.at(accepted);
  if (drafts_ != DraftMetrics::kDetailed) return;
  accepted_.push_back(accepted);
  drafted_.push_back(drafted);
}

void RequestMetrics::ObserveContent() {
  if (!first_content_) first_content_ = timing_.last_token;
}

void RequestMetrics::Write(Unknowns unknowns, JsonWriter& json) const {
  if (!enabled()) return;
  json.Key("metrics").Object([&] {
    if (timed_) WriteTimes(unknowns, json);
    if (drafts_ != DraftMetrics::kNone) {
      json.Key("speculative_decoding").Object([&] { WriteDrafts(json); });
    }
  });
}

void RequestMetrics::WriteTimes(Unknowns unknowns, JsonWriter& json) const {
  const auto write = [&](const char* name, bool known, const auto& value) {
    if (known) return json.Key(name).Float(static_cast<float>(value()));
    if (unknowns == Unknowns::kNull) json.Key(name).Null();
  };
  const auto ms = [](Seconds time) { return time.count() * 1000; };
  const int tokens = usage_.completion_tokens;
  const Seconds decoding = timing_.last_token - timing_.first_token;
  write("time_to_first_token_ms", tokens > 0, [&] { return ms(timing_.first_token); });
  write("time_to_first_content_token_ms", tokens > 0 && first_content_,
        [&] { return ms(*first_content_); });
  write("generation_time_ms", tokens > 0, [&] { return ms(decoding); });
  write("queue_time_ms", true, [&] { return ms(timing_.queued); });
  write("mean_itl_ms", tokens > 1, [&] { return ms(decoding) / (tokens - 1); });
  write("tokens_per_second", timing_.last_token > Seconds(0),
        [&] { return tokens / timing_.last_token.count(); });
}

// A draft is cut to what is worth verifying before it is counted, so all of it is verified.
void RequestMetrics::WriteDrafts(JsonWriter& json) const {
  const auto write_list = [&](const char* name, const std::vector<int>& counts) {
    json.Key(name).Array([&] {
      for (const int count : counts) json.Int(count);
    });
  };
  const auto ratio = [](int part, int whole) {
    return whole == 0 ? 0 : static_cast<float>(part) / static_cast<float>(whole);
  };
  const int steps = std::reduce(histogram_.begin(), histogram_.end());
  const int accepted = usage_.accepted_draft_tokens;
  const int drafted = accepted + usage_.rejected_draft_tokens;
  json.Key("mean_acceptance_length").Float(1 + ratio(accepted, steps));
  json.Key("draft_acceptance_rate").Float(ratio(accepted, drafted));
  write_list("acceptance_histogram", histogram_);
  json.Key("num_spec_steps").Int(steps);
  json.Key("num_accepted_draft_tokens").Int(accepted);
  json.Key("num_draft_tokens").Int(drafted);
  json.Key("num_spec_tokens").Int(Count(histogram_) - 1);
  json.Key("num_verified_draft_tokens").Int(drafted);
  if (drafts_ != DraftMetrics::kDetailed) return;
  write_list("per_step_accepted", accepted_);
  write_list("per_step_drafted", drafted_);
  write_list("per_step_verified", drafted_);
}

}  // namespace lockstep
