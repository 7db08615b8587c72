#pragma once

#include <optional>
#include <vector>

#include "base/clock.h"
#include "cli/bench/reply_meter.h"
#include "cli/bench/target.h"
#include "cli/bench/workload.h"

namespace lockstep::bench {

inline constexpr int kMaxConcurrency = 16384;

struct Load {
  int requests = 0;
  int concurrency = 1;
  // Requests a second, at random times. A request that finds `concurrency` others running waits,
  // and the wait counts towards its latency, so that a slow server cannot hide its queue. Without a
  // rate, each request starts when another ends.
  std::optional<double> rate;
};

struct Run {
  std::vector<Measurement> requests;  // All that were sent.
  Seconds duration{};
  Seconds client_cpu{};
  int peak_concurrency = 0;
  bool interrupted = false;
  std::optional<DraftCounts> server_drafts;  // How far the server's counters moved.
};

// Shows progress on standard error. SIGINT or SIGTERM ends the run early, with what it has.
Run ApplyLoad(const Target& target, const Workload& workload, const Load& load);

}  // namespace lockstep::bench
