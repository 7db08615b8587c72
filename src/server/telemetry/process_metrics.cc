#include "server/telemetry/process_metrics.h"

#include <unistd.h>

#include <chrono>
#include <ctime>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <system_error>

#include "base/clock.h"

namespace lockstep {
namespace {

const Seconds kProcessStart = std::chrono::system_clock::now().time_since_epoch();

}  // namespace

std::vector<prometheus::MetricFamily> CollectProcessMetrics() {
  constexpr auto kCounter = prometheus::MetricType::Counter;
  constexpr auto kGauge = prometheus::MetricType::Gauge;
  std::vector<prometheus::MetricFamily> families;
  const auto add = [&](const char* name, const char* help, prometheus::MetricType type,
                       double value) {
    prometheus::ClientMetric metric;
    (type == kCounter ? metric.counter.value : metric.gauge.value) = value;
    families.push_back({name, help, type, {metric}});
  };
  add("process_start_time_seconds", "When the process started, since 1970.", kGauge,
      kProcessStart.count());
  add("process_cpu_seconds_total", "Its user and system time.", kCounter,
      static_cast<double>(std::clock()) / CLOCKS_PER_SEC);
  add("process_max_fds", "How many files it may open.", kGauge,
      static_cast<double>(sysconf(_SC_OPEN_MAX)));

  // The rest takes a descriptor to read, and is left out while there is none.
  if (double pages = 0, resident = 0; std::ifstream("/proc/self/statm") >> pages >> resident) {
    const auto page_bytes = static_cast<double>(sysconf(_SC_PAGESIZE));
    add("process_virtual_memory_bytes", "Its address space.", kGauge, pages * page_bytes);
    add("process_resident_memory_bytes", "Its memory in RAM.", kGauge, resident * page_bytes);
  }
  std::error_code error;
  if (const std::filesystem::directory_iterator files("/proc/self/fd", error); !error) {
    add("process_open_fds", "How many files it has open.", kGauge,
        static_cast<double>(std::distance(begin(files), end(files))));
  }
  return families;
}

}  // namespace lockstep
