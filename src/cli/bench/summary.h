#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/bench/load.h"

namespace lockstep::bench {

// In milliseconds. Percentiles are interpolated between neighbouring samples.
struct Distribution {
  double mean;
  double p50;
  double p90;
  double p99;
  double max;
};

struct FailureCount {
  std::string reason;
  int count;
};

// A failed request counts as a failure, and in no other figure. One that an interruption cut off
// counts with what it had received.
struct Summary {
  int completed = 0;
  int failed = 0;
  int unfinished = 0;
  std::vector<FailureCount> failures;  // The commonest first.

  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;
  std::int64_t output_tokens = 0;
  bool tokens_counted = true;  // Or else some of output_tokens are really events.
  std::optional<DraftCounts> drafts;

  std::optional<Distribution> first_token;
  std::optional<Distribution> time_per_token;
  std::optional<Distribution> pause;
  std::optional<Distribution> whole;
};

Summary Summarize(const Run& run);

}  // namespace lockstep::bench
