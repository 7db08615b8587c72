#include "engine/publisher.h"

#include <exception>
#include <optional>
#include <utility>

#include "base/log.h"

namespace lockstep {
namespace {

Timing TimingOf(const Timeline& timeline, Seconds now) {
  const Seconds scheduled = timeline.first_scheduled.value_or(now);
  const Seconds queued = scheduled - timeline.arrived;
  if (!timeline.first_token) return {.queued = queued};
  return {queued, *timeline.first_token - scheduled, timeline.last_token - scheduled};
}

}  // namespace

Publisher::Publisher(Observer observer, Clock clock)
    : observer_(std::move(observer)), clock_(std::move(clock)) {}

Publisher::Outcome Publisher::Publish() {
  const Seconds now = clock_();
  std::vector<std::pair<Sequence*, Update>> updates;
  updates.reserve(marked_.size());
  for (Sequence* sequence : marked_) {
    std::optional<Update> update = sequence->reply.TakeUpdate();
    if (!update) continue;
    sequence->usage.prompt_tokens = sequence->reply.prompt_length();
    sequence->usage.completion_tokens = sequence->reply.output_length();
    update->usage = sequence->usage;
    Account(*sequence, *update, now);
    update->timing = TimingOf(sequence->timeline, now);
    updates.emplace_back(sequence, std::move(*update));
  }
  marked_.clear();
  if (observer_) observer_(report_);
  report_ = {};

  Outcome outcome;
  for (auto& [sequence, update] : updates) {
    const bool last = update.finish.has_value();
    if (last) outcome.ended.push_back(sequence->id);
    try {
      sequence->listener(std::move(update));
    } catch (const std::exception& error) {
      LogError("Request {} is cancelled, since its listener threw: {}", ToIndex(sequence->id),
               error.what());
      if (!last) outcome.unheard.push_back(sequence->id);
    }
  }
  return outcome;
}

void Publisher::Account(Sequence& sequence, const Update& update, Seconds now) {
  Timeline& timeline = sequence.timeline;
  if (!update.tokens.empty()) {
    if (timeline.first_token) {
      report_.token_gaps.push_back(now - timeline.last_token);
    } else {
      timeline.first_token = now;
      report_.first_token_times.push_back(now - timeline.arrived);
      report_.prompt_tokens += update.usage.prompt_tokens;
      report_.cached_tokens += update.usage.cached_tokens;
    }
    timeline.last_token = now;
    report_.generated_tokens += Count(update.tokens);
  }
  if (!update.finish) return;
  if (update.finish->reason == FinishReason::kError) {
    // A dead end is the client's doing, and should alarm no operator.
    Log(update.finish->dead_end ? LogLevel::kInfo : LogLevel::kError,
        fmt::format("Request {} failed: {}", ToIndex(sequence.id), update.finish->error));
  }
  const Seconds scheduled = timeline.first_scheduled.value_or(now);
  const Seconds first_token = timeline.first_token.value_or(now);
  report_.finished.push_back({.reason = update.finish->reason,
                              .usage = update.usage,
                              .max_tokens = sequence.reply.max_tokens(),
                              .queued = scheduled - timeline.arrived,
                              .prefill = first_token - scheduled,
                              .decoding = now - first_token,
                              .not_finite = update.finish->not_finite});
}

}  // namespace lockstep
