#pragma once

#include <cstdint>

#include "ops/host_device.h"

// How activations are narrowed: a part of the recipes. Each instruction set compiles a copy of its
// own, so the code is free of branches and of calls to shared inline functions.
namespace lockstep {
namespace {

// The bits of 2^-56. Products of bfloat16s of this size or more never add up to a denormal, which
// vdpbf16ps would flush.
inline constexpr std::int32_t kSmallestBFloat16 = (127 - 56) << 23;

// Rounds to the nearest bfloat16, and those below 2^-56 to zero.
LOCKSTEP_HOST_DEVICE inline float RoundToBFloat16(float value) {
  const auto bits = __builtin_bit_cast(std::uint32_t, value);
  const std::uint32_t nearest = (bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000;
  const std::uint32_t flushed = (nearest & 0x7FFFFFFF) < kSmallestBFloat16 ? 0 : nearest;
  return __builtin_bit_cast(float, (bits & 0x7FFFFFFF) > 0x7F800000 ? 0x7FC00000 : flushed);
}

LOCKSTEP_HOST_DEVICE inline std::int32_t MagnitudeBits(float x) {
  return __builtin_bit_cast(std::int32_t, x) & 0x7FFFFFFF;
}

// What a run's largest magnitude must cover for two codes to add up to 128 at most.
LOCKSTEP_HOST_DEVICE inline float PairShare(float first, float second) {
  return (first + second) * (127 / 127.9F);  // Rounding adds at most 1 to a pair.
}

// The codes of a run whose largest magnitude has the given bits.
struct Int8Rounder {
  LOCKSTEP_HOST_DEVICE explicit Int8Rounder(std::int32_t bits)
      : largest(__builtin_bit_cast(float, bits)),
        inverse(127 / largest),
        keep(bits >= (127 - 100) << 23 && bits < 0x7F800000 ? ~0U : 0) {}

  LOCKSTEP_HOST_DEVICE std::int32_t Code(float x) const {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.
    constexpr std::uint32_t kRounderBits = 0x4B400000;
    const auto rounded = __builtin_bit_cast(std::uint32_t, x* inverse + kRounder);
    return static_cast<std::int32_t>((rounded - kRounderBits) & keep);
  }
  LOCKSTEP_HOST_DEVICE float Scale() const { return largest / 127; }

  float largest;
  float inverse;
  std::uint32_t keep;
};

// Rounds a run of activations to codes from -127 to 127 and returns their scale, which is not
// finite if one of them is not. A run that stays below 2^-100 becomes zeros.
//
// With `kPairs`, the sum of each pair of codes also stays within 128. Then no two products with
// 8-bit weights can saturate vpmaddubsw, which is a quarter faster than widening to 16 bits.
template <int kCount, bool kPairs>
float RoundToInt8(const float* __restrict x, std::int32_t* __restrict codes) {
  std::int32_t bits = 0;  // As integers, NaN is the largest magnitude.
  const auto cover = [&](float value) {
    bits = MagnitudeBits(value) > bits ? MagnitudeBits(value) : bits;
  };
#pragma GCC unroll 1
  for (int i = 0; i < kCount; ++i) cover(x[i]);
#pragma GCC unroll 1
  for (int i = 0; kPairs && i < kCount; i += 2) cover(PairShare(x[i], x[i + 1]));
  const Int8Rounder rounder(bits);
  for (int i = 0; i < kCount; ++i) codes[i] = rounder.Code(x[i]);
  return rounder.Scale();
}

}  // namespace
}  // namespace lockstep
