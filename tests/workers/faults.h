#pragma once

#include <cstdint>

#include "base/clock.h"

namespace lockstep::test {

// What the last rank of the program in faulty_rank/ does on meeting a request with this seed.
enum class Fault : std::uint64_t {
  kSegfault = 1'000'000,
  kSegfaultWhileDecoding,
  kDeviceError,
  kException,
  kOtherResult,
  kSegfaultOnDraftRows,
  kSegfaultInDrafter,
  kLongStep,
  kHangOnLongDrafts,
  kSegfaultOnLongChunks,
};

inline constexpr Seconds kLongStepTime{1.5};

}  // namespace lockstep::test
