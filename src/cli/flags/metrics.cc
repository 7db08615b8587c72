#include <algorithm>
#include <utility>
#include <vector>

#include "base/json.h"
#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

bool AreBounds(const Json& list) {
  double last = 0;
  const auto ascends = [&](const Json& bound) {
    return bound.is_number() && std::exchange(last, bound.get<double>()) < bound.get<double>();
  };
  return list.is_array() && !list.empty() && std::ranges::all_of(list, ascends);
}

void ReadBuckets(Text text, MetricsOptions& metrics) {
  const auto config = ReadObject(text);
  for (const auto& [family, bounds] : config->items()) {
    RequireOneOf(family, {kBucketFamilies.begin(), kBucketFamilies.end()});
    if (!AreBounds(bounds)) throw Error("{} must be a list of ascending positive numbers.", family);
    metrics.buckets[family] = bounds.get<std::vector<double>>();
  }
}

}  // namespace

void AddMetricsFlags(FlagSet& flags, ServeOptions& options) {
  std::optional<double>& sample = options.service.block_sample;
  flags.Group("Metrics");
  flags.Value("--custom-histogram-buckets", "JSON",
              R"(Bounds for /metrics, as in '{"request_latency": [0.1, 1]}')",
              [&](Text text) { ReadBuckets(text, options.metrics); });
  flags.Toggle("--kv-cache-metrics", "Measure how long KV blocks stay cached", [&](bool on) {
    if (on) sample = 0.01;
  });
  flags.Value("--kv-cache-metrics-sample", "SHARE", "Of which share of the blocks (default: 0.01)",
              [&](Text text) {
                const double share = ReadShare(text);
                if (sample) sample = share;
              });
}

}  // namespace lockstep
