#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <stop_token>
#include <thread>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "base/log.h"
#include "engine/observer.h"

namespace lockstep {

// Logs vLLM's two lines of throughput and acceptance once an interval, from a thread of its own.
// An idle server says so once, and then only at the debug level.
class StatsLog {
 public:
  StatsLog(Seconds interval, int longest_draft);

  // Any thread.
  void Record(const EngineReport& report);

 private:
  struct Interval {
    std::int64_t prompt_tokens = 0;
    std::int64_t generated_tokens = 0;
    std::int64_t preemptions = 0;
    std::int64_t drafts = 0;
    std::int64_t drafted_tokens = 0;
    std::vector<std::int64_t> accepted_at;  // By position in the draft.
  };

  struct State {
    int running = 0;
    int waiting = 0;
    int parked = 0;
    double cache_usage = 0;
    std::int64_t prefix_queries = 0;  // The sums of `lookups_`.
    std::int64_t prefix_hits = 0;
  };

  void Run(Seconds interval, const std::stop_token& stop);
  static void LogThroughput(LogLevel level, const Interval& interval, const State& state,
                            double seconds);
  static void LogSpeculation(const Interval& interval, double seconds);

  const Interval empty_;
  std::mutex mutex_;
  Interval interval_ = empty_;
  State state_;
  std::deque<std::pair<int, int>> lookups_;  // Tokens looked up and found, at recent admissions.
  std::jthread thread_;
};

}  // namespace lockstep
