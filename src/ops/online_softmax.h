#pragma once

#include <cmath>
#include <cstdint>
#include <numbers>

#include "ops/dtype.h"
#include "ops/host_device.h"
#include "ops/math.h"

// The parts of attention on tensor cores that its scalar recipe and its kernels share
// (docs/internals/arithmetic.md). Scores are logarithms to base 2.
namespace lockstep::online_softmax {

// Both start at multiples of their size, counted from a sequence's first position.
inline constexpr int kTileKeys = 64;
inline constexpr int kSegmentKeys = 512;

inline constexpr float kLog2E = std::numbers::log2e_v<float>;

// The type of all factors, for a cache of 8 or 16 bits. A float16 holds every FP8 number.
constexpr DType FactorType(DType cache) {
  return cache == DType::kBFloat16 ? cache : DType::kFloat16;
}

// 2^x for x up to 0, with a relative error below 4e-6. It is exactly 1 at 0, and 0 below -60.
LOCKSTEP_HOST_DEVICE inline float Exp2(float x) {
  constexpr float kShift = 0x1.8p23F + 127;  // Adding it leaves an exponent field in the low bits.
  const float shifted = x + kShift;
  const float r = x - (shifted - kShift);
  float series = std::fma(r, 0.009582856F, 0.055906467F);
  series = std::fma(r, series, 0.24024099F);
  series = std::fma(r, series, 0.6931242F);
  series = std::fma(r, series, 1.0F);
  const auto power = __builtin_bit_cast(float, __builtin_bit_cast(std::uint32_t, shifted) << 23);
  return x < -60.0F ? 0.0F : series * power;
}

// What is subtracted from scores. It is finite even before a query has seen any key.
LOCKSTEP_HOST_DEVICE inline float ShiftFor(float maximum) {
  return maximum == -math::kInfinity ? 0.0F : maximum;
}

// How a segment's sums join those of the segments before it.
struct Blend {
  float earlier;
  float later;

  LOCKSTEP_HOST_DEVICE float operator()(float total, float part) const {
    return std::fma(total, earlier, part * later);
  }
};

// One query's softmax over the segments so far.
struct Total {
  float maximum = -math::kInfinity;
  float sum = 0;

  LOCKSTEP_HOST_DEVICE static Total OfSink(float sink) { return {sink * kLog2E, 1}; }

  // Returns what must also be done to the weighted sums of values.
  LOCKSTEP_HOST_DEVICE Blend Merge(float segment_maximum, float segment_sum) {
    const float next = std::fmax(maximum, segment_maximum);
    const Blend blend{Exp2(maximum - ShiftFor(next)), Exp2(segment_maximum - ShiftFor(next))};
    maximum = next;
    sum = blend(sum, segment_sum);
    return blend;
  }

  // Adding zero keeps the sign of a zero from showing how many masked keys there were.
  LOCKSTEP_HOST_DEVICE float Normalize(float weighted) const {
    return std::fma(weighted, 1 / sum, 0.0F);
  }
};

}  // namespace lockstep::online_softmax
