#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

namespace lockstep::bench {

// Tiny work takes the same paths as full work, and is small enough for the emulation.
enum class Scale { kFull, kTiny };

// Of one call.
struct Timing {
  double host = 0;    // Seconds spent on queueing it.
  double device = 0;  // Seconds spent on waiting for it.
};

// Queues so many calls in a row that the one wait for them costs little, and gives the medians of
// several rounds. Two rounds go first, so that a graph has been captured.
Timing TimeCalls(Scale scale, const std::function<void(int call)>& queue,
                 const std::function<void()>& wait);

// How many copies of `bytes` the calls must take in turn, so that none finds its own in the L2
// cache.
int CopiesBeyondCache(Scale scale, double bytes);

struct Measurement {
  std::string name;
  std::vector<std::pair<const char*, int>> shape;
  double bytes = 0;  // That a call must move to or from memory.
  double flops = 0;
  Timing timing;
  std::uint64_t digest = 0;  // Of a call's result. No tuning may change it.
};

// As one line of JSON, and at once, so that it survives a time limit.
void Print(const Measurement& measurement);

}  // namespace lockstep::bench
