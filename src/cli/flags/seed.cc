#include <cstdint>
#include <memory>
#include <mutex>
#include <random>

#include "cli/flags/groups.h"
#include "cli/parsing/flag_values.h"

namespace lockstep {
namespace {

// The standard fixes this generator's numbers, so every build draws the same.
class SeedSequence {
 public:
  explicit SeedSequence(std::uint64_t seed) : generator_(seed) {}

  std::uint64_t Next() {
    const std::lock_guard lock(mutex_);
    return generator_();
  }

 private:
  std::mutex mutex_;
  std::mt19937_64 generator_;
};

}  // namespace

// One seed for all requests would make a retry repeat the reply that it was meant to replace.
void AddSeedFlag(FlagSet& flags, ApiOptions& api) {
  flags.Value(
      "--seed", "N", "Fixes the series of seeds that requests without one get", [&](Text text) {
        const auto seed = ParseNumber<std::int64_t>(text);
        if (!seed) throw Error("\"{}\" is not a whole number.", text);
        api.draw_seed = [seeds = std::make_shared<SeedSequence>(*seed)] { return seeds->Next(); };
      });
}

}  // namespace lockstep
