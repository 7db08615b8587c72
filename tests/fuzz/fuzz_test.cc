#include <gtest/gtest.h>

#include "base/log.h"
#include "fuzz/targets.h"

namespace lockstep::fuzz {
namespace {

// A fuzzer whose seeds are refused at the door would find nothing, and pass.
TEST(Fuzzers, AcceptTheirSeeds) {
  SetLogLevel(LogLevel::kOff);
  for (const Target& target : kTargets) {
    const Seeds seeds = target.seeds();
    EXPECT_FALSE(seeds.empty()) << target.name;
    for (const std::string& seed : seeds) {
      EXPECT_TRUE(target.run(seed)) << target.name << ": " << seed;
    }
  }
}

}  // namespace
}  // namespace lockstep::fuzz
