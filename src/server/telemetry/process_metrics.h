#pragma once

#include <vector>

#include <prometheus/metric_family.h>

namespace lockstep {

// Prometheus's standard `process_*` series, as they are now. They describe the serving process, and
// not the workers. Any thread.
std::vector<prometheus::MetricFamily> CollectProcessMetrics();

}  // namespace lockstep
