// simulate [SEEDS [FIRST]]: runs that many simulations, 10,000 by default, from seed FIRST on.

#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <exception>

#include <fmt/core.h>

#include "base/log.h"
#include "simulator/simulation.h"

namespace {

// Written before each seed, since a signal handler may not format.
std::array<char, 128> farewell;
std::size_t farewell_length = 0;

void SayFarewell(int /*signal*/) {
  const bool said = write(STDERR_FILENO, farewell.data(), farewell_length) >= 0;
  _exit(said ? 1 : 2);
}

int Run(std::uint64_t seeds, std::uint64_t first) {
  lockstep::test::Coverage coverage;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    farewell_length = fmt::format("Seed {0} failed. To repeat it: simulate 1 {0}\n", seed)
                          .copy(farewell.data(), farewell.size());
    lockstep::test::Simulate(seed, coverage);
  }

  bool covered = true;
  for (const auto& [event, times] : coverage) {
    fmt::print("{:>12} {}\n", times, event);
    covered &= times > 0;
  }
  if (seeds >= 1000 && !covered) {
    fmt::print("Some kind of event never happened.\n");
    return 1;
  }
  fmt::print("{} seeds passed.\n", seeds);
  return 0;
}

}  // namespace

int main(int argc, char** argv) try {
  const std::uint64_t seeds = argc > 1 ? std::strtoull(argv[1], nullptr, 10) : 10'000;
  const std::uint64_t first = argc > 2 ? std::strtoull(argv[2], nullptr, 10) : 0;
  if (seeds > 1) lockstep::SetLogLevel(lockstep::LogLevel::kOff);
  std::signal(SIGABRT, SayFarewell);
  std::signal(SIGSEGV, SayFarewell);
  return Run(seeds, first);
} catch (const std::exception& error) {
  lockstep::SetLogLevel(lockstep::LogLevel::kError);
  lockstep::Log(lockstep::LogLevel::kError, error.what());
  SayFarewell(0);
}
