#pragma once

#include "ops/host_device.h"

// The transform behind Format::kHadamard8. Since (H w) . (H x) = 32 (w . x), a product may take
// both sides through it. That spreads an outlier, which would leave its neighbours few codes, over
// its whole group.
namespace lockstep {
namespace {

inline constexpr float kHadamardShare = 1.0F / 32;

// Bits 1 and 4 of their indices sort a group's 32 codes into quarters. No quarter is longer than
// this before rounding, which adds less than 2. So the dot product of two quarters is at most
// 181^2, and fits in 16 bits.
inline constexpr float kLongestQuarter = 179;

// Transforms `kCount` numbers in place, or as many vectors, lane by lane.
template <int kCount = 32, typename T>
LOCKSTEP_HOST_DEVICE void Hadamard(T* values) {
  if constexpr (kCount > 1) {
    Hadamard<kCount / 2>(values);
    Hadamard<kCount / 2>(values + kCount / 2);
    for (int i = 0; i < kCount / 2; ++i) {
      const T a = values[i];
      const T b = values[i + kCount / 2];
      values[i] = a + b;
      values[i + kCount / 2] = a - b;
    }
  }
}

}  // namespace
}  // namespace lockstep
