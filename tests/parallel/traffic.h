#pragma once

#include <cstdint>
#include <filesystem>

namespace lockstep::test {

struct Traffic {
  int exchanges = 0;
  std::int64_t floats = 0;  // Of all ranks' shares together.
};

// What the first of `ranks` gathers to compute and sample so many tokens, with random weights.
Traffic MeasureTraffic(const std::filesystem::path& folder, int ranks, int tokens);

}  // namespace lockstep::test
