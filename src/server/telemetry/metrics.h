#pragma once

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/engine_options.h"
#include "engine/observer.h"
#include "executor/executor.h"
#include "server/telemetry/http_metrics.h"

namespace lockstep {

// vLLM's names for the sets of histograms that share their buckets.
inline constexpr auto kBucketFamilies = std::to_array<std::string_view>(
    {"request_latency", "time_to_first_token", "inter_token_latency", "iteration_tokens",
     "request_params_n", "request_num_preemptions", "request_tokens", "kv_cache_residency"});

struct MetricsOptions {
  // Ascending bounds that replace those of a family.
  std::map<std::string, std::vector<double>, std::less<>> buckets;
};

enum class QueueLimit { kRequests, kTokens };

// The series of /metrics, under vLLM's names, labels and buckets where it has them. Any thread.
class Metrics {
 public:
  Metrics(const MetricsOptions& options, const std::string& model_name,
          const ExecutorInfo& executor, const EngineOptions& engine);
  ~Metrics();

  void Record(const EngineReport& report);
  void Record(const ExecutorHealth& health);

  // A complete reply with `n` choices for each prompt, of which the longest has so many tokens.
  void RecordReply(int n, int longest_choice);

  void RecordRejection(QueueLimit limit);

  HttpMetrics& http() { return http_; }

  // Prometheus's text format.
  std::string Render() const;

 private:
  struct Series;
  std::unique_ptr<Series> series_;
  HttpMetrics http_;
};

}  // namespace lockstep
