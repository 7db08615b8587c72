#include "machine.h"

#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "statistics.h"

namespace lockstep::bench {
namespace {

constexpr std::size_t kLine = 64;

// Loads one word of every cache line, which moves as much memory as loading them all, from
// `kStreams` places at once. Some CPUs need several streams or a prefetch to reach their limit.
template <int kStreams, std::size_t kPrefetch>
void Read(const std::byte* data, std::size_t bytes) {
  const std::size_t length = bytes / kStreams / kLine * kLine;
  std::uint64_t sum = 0;
  for (std::size_t offset = 0; offset < length; offset += kLine) {
#pragma GCC unroll 8
    for (int stream = 0; stream < kStreams; ++stream) {
      const std::byte* line = data + stream * length + offset;
      if constexpr (kPrefetch > 0) __builtin_prefetch(line + kPrefetch);
      sum += *reinterpret_cast<const std::uint64_t*>(line);
    }
  }
  asm volatile("" : : "r"(sum));
}

}  // namespace

std::string CpuName() {
  std::ifstream file("/proc/cpuinfo");
  std::string name;
  std::string family;
  std::string model;
  for (std::string line; std::getline(file, line) && !line.empty();) {
    const std::string value = line.substr(std::min(line.find(':') + 2, line.size()));
    if (line.starts_with("model name")) name = value;
    if (line.starts_with("cpu family") || line.starts_with("CPU implementer")) family = value;
    if (line.starts_with("model\t") || line.starts_with("CPU part")) model = value;
  }
  return fmt::format("{} (family {}, model {})", name, family, model);
}

std::int64_t PeakMemory() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return std::int64_t{usage.ru_maxrss} * 1024;
}

BandwidthMeter::BandwidthMeter(int threads) : pool_(threads), memory_(std::size_t{1} << 30) {
  std::memset(memory_.data(), 1, memory_.size());
}

double BandwidthMeter::Measure() {
  const std::size_t share = memory_.size() / pool_.size() / kLine * kLine;
  double best = 0;
  for (const auto read : {Read<1, 0>, Read<1, 3072>, Read<4, 0>, Read<4, 1024>}) {
    const double seconds = SecondsFor([&] {
      pool_.ParallelFor(pool_.size(), [&](int task, int /*thread*/) {
        read(memory_.data() + task * share, share);
      });
    });
    best = std::max(best, static_cast<double>(share * pool_.size()) / seconds);
  }
  return best;
}

}  // namespace lockstep::bench
