#include "cli/bench/summary.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

namespace lockstep::bench {
namespace {

std::optional<Distribution> Describe(std::vector<Seconds>& samples) {
  if (samples.empty()) return std::nullopt;
  std::ranges::sort(samples);
  const auto at = [&](double share) {
    const double position = share * static_cast<double>(samples.size() - 1);
    const double below = std::floor(position);
    return 1e3 * std::lerp(samples[static_cast<std::size_t>(below)].count(),
                           samples[static_cast<std::size_t>(std::ceil(position))].count(),
                           position - below);
  };
  const Seconds sum = std::accumulate(samples.begin(), samples.end(), Seconds());
  return Distribution{.mean = 1e3 * sum.count() / static_cast<double>(samples.size()),
                      .p50 = at(0.5),
                      .p90 = at(0.9),
                      .p99 = at(0.99),
                      .max = at(1)};
}

}  // namespace

Summary Summarize(const Run& run) {
  Summary summary;
  std::map<std::string, int> failures;
  std::vector<Seconds> first_token;
  std::vector<Seconds> time_per_token;
  std::vector<Seconds> pauses;
  std::vector<Seconds> whole;
  DraftCounts drafts;
  for (const Measurement& request : run.requests) {
    if (!request.failure.empty()) {
      ++summary.failed;
      ++failures[request.failure];
      continue;
    }
    ++(request.whole ? summary.completed : summary.unfinished);
    summary.prompt_tokens += request.prompt_tokens;
    summary.cached_tokens += request.cached_tokens;
    summary.output_tokens += request.output_tokens;
    if (request.output_tokens > 0 && !request.counted) summary.tokens_counted = false;
    if (request.drafts) {
      drafts.drafted += request.drafts->drafted;
      drafts.accepted += request.drafts->accepted;
    }
    if (request.first_token) first_token.push_back(*request.first_token);
    if (request.time_per_token) time_per_token.push_back(*request.time_per_token);
    if (request.whole) whole.push_back(*request.whole);
    pauses.insert(pauses.end(), request.pauses.begin(), request.pauses.end());
  }

  // The replies' own counts leave out the server's other clients.
  if (drafts.drafted == 0) drafts = run.server_drafts.value_or(drafts);
  if (drafts.drafted > 0) summary.drafts = drafts;
  for (const auto& [reason, count] : failures) summary.failures.push_back({reason, count});
  std::ranges::sort(summary.failures, [](const FailureCount& a, const FailureCount& b) {
    return a.count != b.count ? a.count > b.count : a.reason < b.reason;
  });
  summary.first_token = Describe(first_token);
  summary.time_per_token = Describe(time_per_token);
  summary.pause = Describe(pauses);
  summary.whole = Describe(whole);
  return summary;
}

}  // namespace lockstep::bench
