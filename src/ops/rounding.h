#pragma once

#include <cstdint>
#include <type_traits>

#include "ops/hadamard.h"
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

// From here on `F` is a float, for one run of activations, or a vector with a run in each lane.
template <typename F>
using IntsOf = std::conditional_t<sizeof(F) == sizeof(float), std::int32_t, decltype(F{} < F{})>;

// As integers, NaN is the largest magnitude.
template <typename F>
LOCKSTEP_HOST_DEVICE IntsOf<F> MagnitudeBits(F x) {
  return __builtin_bit_cast(IntsOf<F>, x) & 0x7FFFFFFF;
}

// What a run's largest magnitude must cover for two codes to add up to 128 at most.
template <typename F>
LOCKSTEP_HOST_DEVICE F PairShare(F first, F second) {
  return (first + second) * (127 / 127.9F);  // Rounding adds at most 1 to a pair.
}

template <typename F>
LOCKSTEP_HOST_DEVICE F SquareRoot(F x) {
  if constexpr (sizeof x == sizeof(float)) {
    return __builtin_sqrtf(x);
  } else {
    F roots{};
    for (unsigned i = 0; i < sizeof x / sizeof(float); ++i) roots[i] = __builtin_sqrtf(x[i]);
    return roots;
  }
}

// The codes of a run whose largest magnitude has the given bits.
template <typename F = float>
struct Int8Rounder {
  using Ints = IntsOf<F>;

  LOCKSTEP_HOST_DEVICE explicit Int8Rounder(IntsOf<F> bits)
      : largest(__builtin_bit_cast(F, bits)),
        inverse(127 / largest),
        keep(((bits - 0x7F800000) & ~(bits - ((127 - 100) << 23))) >> 31) {}

  LOCKSTEP_HOST_DEVICE Ints Code(F x) const {
    constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.
    constexpr std::int32_t kRounderBits = 0x4B400000;
    const F rounded = x * inverse + kRounder;
    return (__builtin_bit_cast(Ints, rounded) & keep) - (kRounderBits & keep);
  }
  LOCKSTEP_HOST_DEVICE F Scale() const { return largest / 127; }

  // A code before rounding, squared.
  LOCKSTEP_HOST_DEVICE F Square(F x) const { return (x * inverse) * (x * inverse); }

  // The rounder that keeps a quarter with this sum of Square() within kLongestQuarter.
  LOCKSTEP_HOST_DEVICE Int8Rounder Shortened(F squares) const {
    const F excess = SquareRoot(squares) * (1 / kLongestQuarter);
    const F wider = excess > 1 ? largest * excess : largest;
    return Int8Rounder(MagnitudeBits(keep != 0 ? wider : largest));
  }

  F largest;
  F inverse;
  Ints keep;  // All ones, unless `largest` is below 2^-100 or not finite.
};

// With `kPairs`, the sum of each pair of codes also stays within 128. Then no two products with
// 8-bit weights can saturate vpmaddubsw.
template <int kCount, bool kPairs, typename F>
LOCKSTEP_HOST_DEVICE Int8Rounder<F> RounderFor(const F* x) {
  IntsOf<F> bits{};
  const auto cover = [&](F value) {
    const IntsOf<F> magnitude = MagnitudeBits(value);
    bits = magnitude > bits ? magnitude : bits;
  };
  for (int i = 0; i < kCount; i += 2) {
    cover(x[i]);
    cover(x[i + 1]);
    if constexpr (kPairs) cover(PairShare(x[i], x[i + 1]));
  }
  return Int8Rounder<F>(bits);
}

// Rounds a run of activations to codes from -127 to 127 and returns their scale, which is not
// finite if one of them is not. A run that stays below 2^-100 becomes zeros.
template <int kCount, bool kPairs, typename F>
LOCKSTEP_HOST_DEVICE F RoundToInt8(const F* x, IntsOf<F>* codes) {
  const Int8Rounder<F> rounder = RounderFor<kCount, kPairs>(x);
  for (int i = 0; i < kCount; ++i) codes[i] = rounder.Code(x[i]);
  return rounder.Scale();
}

// The same for the Hadamard transform of 32 activations, which replaces them.
template <typename F>
LOCKSTEP_HOST_DEVICE F RoundToHadamard8(F* x, IntsOf<F>* codes) {
  Hadamard(x);
  const Int8Rounder<F> finest = RounderFor<32, true>(x);
  const auto two = [&](int i) { return finest.Square(x[i]) + finest.Square(x[i + 8]); };
  const auto four = [&](int i) { return two(i) + two(i + 4); };
  const auto quarter = [&](int i) { return four(i) + four(i + 1); };
  const auto larger = [](F a, F b) { return a > b ? a : b; };
  const Int8Rounder<F> rounder =
      finest.Shortened(larger(larger(quarter(0), quarter(2)), larger(quarter(16), quarter(18))));
  for (int i = 0; i < 32; ++i) codes[i] = rounder.Code(x[i]);
  return rounder.Scale() * kHadamardShare;
}

}  // namespace
}  // namespace lockstep
