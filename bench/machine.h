#pragma once

#include <cstdint>
#include <string>

#include "base/thread_pool.h"
#include "ops/cpu/pages.h"

namespace lockstep::bench {

std::string CpuName();

// The most memory that this process has had resident, in bytes.
std::int64_t PeakMemory();

// Measures how fast some threads can read memory that no cache holds.
class BandwidthMeter {
 public:
  explicit BandwidthMeter(int threads);

  // Bytes per second, with the best of several ways of reading.
  double Measure();

 private:
  ThreadPool pool_;
  cpu::Pages memory_;
};

}  // namespace lockstep::bench
