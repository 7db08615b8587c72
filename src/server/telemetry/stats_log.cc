#include "server/telemetry/stats_log.h"

#include <algorithm>
#include <condition_variable>
#include <numeric>
#include <string>
#include <utility>

#include "base/log.h"

namespace lockstep {
namespace {

// Later positions of a draft are listed only as far as tokens were accepted.
constexpr int kUsualDraft = 15;

// The hit rate covers only recent lookups, so that it follows the traffic however long the server
// has run.
constexpr std::size_t kRecentLookups = 1000;

double Ratio(std::int64_t part, std::int64_t whole) {
  return whole == 0 ? 0 : static_cast<double>(part) / static_cast<double>(whole);
}

}  // namespace

StatsLog::StatsLog(Seconds interval, int longest_draft)
    : empty_{.accepted_at = std::vector<std::int64_t>(std::min(longest_draft, kUsualDraft))},
      thread_([this, interval](const std::stop_token& stop) { Run(interval, stop); }) {}

void StatsLog::Record(const EngineReport& report) {
  const std::lock_guard lock(mutex_);
  interval_.prompt_tokens += report.prompt_tokens;
  interval_.generated_tokens += report.generated_tokens;
  interval_.preemptions += report.preemptions;
  interval_.drafts += Count(report.drafts);
  for (const auto& [drafted, accepted, method] : report.drafts) {
    interval_.drafted_tokens += drafted;
    if (accepted > Count(interval_.accepted_at)) interval_.accepted_at.resize(accepted);
    for (int i = 0; i < accepted; ++i) ++interval_.accepted_at.at(i);
  }
  state_.running = report.running;
  state_.waiting = report.waiting;
  state_.parked = report.parked;
  state_.cache_usage = report.cache_usage;
  if (report.prefix_queries == 0) return;
  lookups_.emplace_back(report.prefix_queries, report.prefix_hits);
  state_.prefix_queries += report.prefix_queries;
  state_.prefix_hits += report.prefix_hits;
  if (lookups_.size() <= kRecentLookups) return;
  state_.prefix_queries -= lookups_.front().first;
  state_.prefix_hits -= lookups_.front().second;
  lookups_.pop_front();
}

void StatsLog::Run(Seconds interval, const std::stop_token& stop) {
  std::condition_variable_any sleeper;
  Seconds start = SteadyNow();
  bool was_busy = false;
  while (true) {
    std::unique_lock lock(mutex_);
    sleeper.wait_for(lock, stop, interval, [] { return false; });
    if (stop.stop_requested()) return;
    const Interval ended = std::exchange(interval_, empty_);
    const State state = state_;
    lock.unlock();

    const Seconds now = SteadyNow();
    const double seconds = (now - std::exchange(start, now)).count();
    const bool busy = ended.prompt_tokens + ended.generated_tokens + state.running > 0;
    const bool news = std::exchange(was_busy, busy) || busy;
    LogThroughput(news ? LogLevel::kInfo : LogLevel::kDebug, ended, state, seconds);
    if (ended.drafts > 0) LogSpeculation(ended, seconds);
  }
}

void StatsLog::LogThroughput(LogLevel level, const Interval& interval, const State& state,
                             double seconds) {
  const std::string line = fmt::format(
      "Engine 000: Avg prompt throughput: {:.1f} tokens/s, Avg generation throughput: {:.1f} "
      "tokens/s, Running: {} reqs, Waiting: {} reqs, {}{}GPU KV cache usage: {:.1f}%, Prefix cache "
      "hit rate: {:.1f}%",
      interval.prompt_tokens / seconds, interval.generated_tokens / seconds, state.running,
      state.waiting, state.parked > 0 ? fmt::format("Deferred: {} reqs, ", state.parked) : "",
      interval.preemptions > 0 ? fmt::format("Preemptions: {}, ", interval.preemptions) : "",
      100 * state.cache_usage, 100 * Ratio(state.prefix_hits, state.prefix_queries));
  Log(level, line);
}

void StatsLog::LogSpeculation(const Interval& interval, double seconds) {
  const std::int64_t accepted =
      std::reduce(interval.accepted_at.begin(), interval.accepted_at.end());
  std::string rates;
  for (const std::int64_t count : interval.accepted_at) {
    rates += fmt::format("{:.3f}, ", Ratio(count, interval.drafts));
  }
  LogInfo(
      "SpecDecoding metrics: Mean acceptance length: {:.2f}, Accepted throughput: {:.2f} tokens/s, "
      "Drafted throughput: {:.2f} tokens/s, Accepted: {} tokens, Drafted: {} tokens, Verified: {} "
      "tokens, Per-position "
      "acceptance rate: {}Avg Draft acceptance rate: {:.1f}%",
      1 + Ratio(accepted, interval.drafts), accepted / seconds, interval.drafted_tokens / seconds,
      accepted, interval.drafted_tokens, interval.drafted_tokens, rates,
      100 * Ratio(accepted, interval.drafted_tokens));
}

}  // namespace lockstep
