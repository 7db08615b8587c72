#include "measurement.h"

#include <algorithm>
#include <cmath>
#include <cstdio>

#include <fmt/core.h>

#include "../statistics.h"

namespace lockstep::bench {

Timing TimeCalls(Scale scale, const std::function<void(int)>& queue,
                 const std::function<void()>& wait) {
  constexpr double kRoundSeconds = 0.004;
  constexpr int kRounds = 7;
  const auto round = [&](int calls) {
    const double host = SecondsFor([&] {
      for (int call = 0; call < calls; ++call) queue(call);
    });
    return Timing{host / calls, SecondsFor(wait) / calls};
  };
  if (scale == Scale::kTiny) return round(1);

  round(1);  // The first launch of a kernel loads it.
  const Timing alone = round(1);
  const auto calls = static_cast<int>(std::ceil(kRoundSeconds / (alone.host + alone.device)));
  Series host;
  Series device;
  for (int i = -2; i < kRounds; ++i) {
    const Timing timing = round(calls);
    if (i < 0) continue;
    host.Add(timing.host);
    device.Add(timing.device);
  }
  return {host.Quantile(0.5), device.Quantile(0.5)};
}

int CopiesBeyondCache(Scale scale, double bytes) {
  constexpr double kBeyondAnyCache = 256 << 20;
  return scale == Scale::kTiny ? 1 : static_cast<int>(std::ceil(kBeyondAnyCache / bytes));
}

void Print(const Measurement& measurement) {
  std::string shape;
  for (const auto& [name, size] : measurement.shape) {
    shape += fmt::format(R"({}"{}": {})", shape.empty() ? "" : ", ", name, size);
  }
  fmt::print(R"({{"name": "{}", "shape": {{{}}}, "bytes": {}, "flops": {}, "seconds": {}, )"
             R"("host_seconds": {}, "digest": "{:016x}"}})"
             "\n",
             measurement.name, shape, measurement.bytes, measurement.flops,
             measurement.timing.device, measurement.timing.host, measurement.digest);
  std::fflush(stdout);
}

}  // namespace lockstep::bench
