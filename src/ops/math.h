#pragma once

#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>

#include "ops/host_device.h"

// The elementary functions on the way to a logit or a sample. C libraries differ in their last
// bits; these use only operations that IEEE 754 defines exactly, so all machines agree.
namespace lockstep::math {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();

namespace internal {

inline constexpr double kLn2 = std::numbers::ln2;
inline constexpr double kLn2Rest = 0x1.abc9e3b39803fp-56;

// To the nearest integer, for |x| < 2^51: the sum has no bits left for a fraction.
LOCKSTEP_HOST_DEVICE inline double Round(double x) { return (x + 0x1.8p52) - 0x1.8p52; }

LOCKSTEP_HOST_DEVICE inline double PowerOfTwo(int exponent) {
  return __builtin_bit_cast(double, static_cast<std::uint64_t>(exponent + 1023) << 52);
}

// The sum of x^i / (first + i * step)! for i below kTerms.
template <int kFirst, int kStep, int kTerms>
LOCKSTEP_HOST_DEVICE double Taylor(double x) {
  constexpr double kCoefficient = [] {
    double factorial = 1;
    for (int i = 2; i <= kFirst; ++i) factorial *= i;
    return 1 / factorial;
  }();
  if constexpr (kTerms == 1) {
    return kCoefficient;
  } else {
    return kCoefficient + x * Taylor<kFirst + kStep, kStep, kTerms - 1>(x);
  }
}

}  // namespace internal

// The arithmetic of one float. A vector unit offers the same names for a register of them.
struct ScalarArithmetic {
  using Float = float;
  using Bits = std::uint32_t;

  LOCKSTEP_HOST_DEVICE static Float Splat(float x) { return x; }
  LOCKSTEP_HOST_DEVICE static Float Fma(Float a, Float b, Float c) { return std::fma(a, b, c); }
};

// The parts of e^x = 2^n e^r, where x = n ln 2 + r.
template <typename Float>
struct ExpParts {
  Float shifted;  // Its low bits are the exponent field of 2^n.
  Float series;   // e^r.
};

template <typename A>
LOCKSTEP_HOST_DEVICE ExpParts<typename A::Float> SplitExp(typename A::Float x) {
  using Float = typename A::Float;
  constexpr float kShift = 0x1.8p23F + 127;  // Adding it rounds n.
  const Float shifted = A::Fma(x, A::Splat(std::numbers::log2e_v<float>), A::Splat(kShift));
  const Float n = shifted - A::Splat(kShift);
  const Float r = A::Fma(n, A::Splat(0x1.05c61p-29F), A::Fma(n, A::Splat(-0x1.62e43p-1F), x));

  Float series = A::Fma(r, A::Splat(1.0F / 5040), A::Splat(1.0F / 720));
  series = A::Fma(r, series, A::Splat(1.0F / 120));
  series = A::Fma(r, series, A::Splat(1.0F / 24));
  series = A::Fma(r, series, A::Splat(1.0F / 6));
  series = A::Fma(r, series, A::Splat(0.5F));
  series = A::Fma(r, series, A::Splat(1));
  return {shifted, A::Fma(r, series, A::Splat(1))};
}

template <typename A>
LOCKSTEP_HOST_DEVICE typename A::Float JoinExp(typename A::Float x,
                                               ExpParts<typename A::Float> parts) {
  using Float = typename A::Float;
  const Float power =
      __builtin_bit_cast(Float, __builtin_bit_cast(typename A::Bits, parts.shifted) << 23);
  const Float result = x > 88.0F ? A::Splat(kInfinity) : parts.series * power;
  return x < -87.0F ? A::Splat(0) : result;
}

// e^x in float32, within 1 ulp. It is 0 below -87, so never denormal, and infinite above 88.
template <typename A>
LOCKSTEP_HOST_DEVICE typename A::Float ExpWith(typename A::Float x) {
  return JoinExp<A>(x, SplitExp<A>(x));
}

LOCKSTEP_HOST_DEVICE inline float Exp(float x) { return ExpWith<ScalarArithmetic>(x); }

LOCKSTEP_HOST_DEVICE inline float Sigmoid(float x) { return 1 / (1 + Exp(-x)); }

// log(1 + e^x) in float32. With e = e^-|x| and s = e / (2 + e), it is max(x, 0) + 2 atanh(s).
template <typename A>
LOCKSTEP_HOST_DEVICE typename A::Float SoftplusWith(typename A::Float x) {
  using Float = typename A::Float;
  const Float e = ExpWith<A>(x < 0.0F ? x : -x);
  const Float s = e / (A::Splat(2) + e);
  Float series = A::Splat(2.0F / 15);
#pragma GCC unroll 7
  for (int odd = 13; odd >= 1; odd -= 2) {
    series = A::Fma(s * s, series, A::Splat(2 / static_cast<float>(odd)));
  }
  return A::Fma(s, series, x < 0.0F ? A::Splat(0) : x);
}

// tanh(x) in float32, as accurate near zero as elsewhere. Lambert's continued fraction gives
// tanh(x / 4) as p / q, and the angle is then doubled twice.
template <typename A>
LOCKSTEP_HOST_DEVICE typename A::Float TanhWith(typename A::Float x) {
  using Float = typename A::Float;
  const Float capped = x > 10.0F ? A::Splat(10) : x;
  const Float u = (x < -10.0F ? A::Splat(-10) : capped) * A::Splat(0.25F);
  const Float square = u * u;
  Float p = u * A::Fma(square, square + A::Splat(105), A::Splat(945));
  Float q = A::Fma(square, A::Fma(square, A::Splat(15), A::Splat(420)), A::Splat(945));
  for (int doubling = 0; doubling < 2; ++doubling) {
    const Float product = p * q;
    q = A::Fma(p, p, q * q);
    p = product + product;
  }
  return p / q;
}

// GELU's approximation x (1 + tanh(z)) / 2, with z = sqrt(2 / pi) (x + 0.044715 x^3), is also
// x / (1 + exp(-2 z)). These are the coefficients of x and x^3 in -2 z.
inline constexpr float kGeluLinear = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
inline constexpr float kGeluCubic = -2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi * 0.044715;

// Within 2 ulp.
LOCKSTEP_HOST_DEVICE inline double Exp(double x) {
  if (std::isnan(x)) return x;
  if (x < -746) return 0;
  if (x > 710) return kInfinity;
  const double n = internal::Round(x * std::numbers::log2e);
  const double r = std::fma(-n, internal::kLn2Rest, std::fma(-n, internal::kLn2, x));
  // 2^n itself may be out of range.
  const int half = static_cast<int>(n) / 2;
  return internal::Taylor<0, 1, 14>(r) * internal::PowerOfTwo(half) *
         internal::PowerOfTwo(static_cast<int>(n) - half);
}

// The natural logarithm, within 2 ulp.
LOCKSTEP_HOST_DEVICE inline double Log(double x) {
  if (x == 0) return -kInfinity;
  if (x < 0) return std::numeric_limits<double>::quiet_NaN();
  if (!std::isfinite(x)) return x;

  // x = 2^exponent (1 + f), with 1 + f between the square roots of 1/2 and 2.
  const bool denormal = x < std::numeric_limits<double>::min();
  const auto bits = __builtin_bit_cast(std::int64_t, denormal ? x * 0x1p54 : x);
  const std::int64_t shift =
      (bits - __builtin_bit_cast(std::int64_t, std::numbers::sqrt2 / 2)) >> 52;
  const double f = __builtin_bit_cast(double, bits - (shift << 52)) - 1;
  const auto exponent = static_cast<double>(denormal ? shift - 54 : shift);

  // log(1 + f) = 2 atanh(s), and 2 s = f - s f, so the largest term is exact.
  const double s = f / (2 + f);
  double series = 0;
#pragma GCC unroll 10
  for (int odd = 21; odd >= 3; odd -= 2) series = (series + 2.0 / odd) * (s * s);
  return std::fma(exponent, internal::kLn2, f - (s * (f - series) - exponent * internal::kLn2Rest));
}

// log(1 + x), within 2 ulp however small x is.
LOCKSTEP_HOST_DEVICE inline double Log1p(double x) {
  const double sum = 1 + x;
  if (sum == 0 || !std::isfinite(sum)) return Log(sum);
  return Log(sum) + (x - (sum - 1)) / sum;
}

// For a finite base above zero. The error grows with the result's logarithm, by about 3 ulp for
// each unit: far below the precision of a float32.
LOCKSTEP_HOST_DEVICE inline double Pow(double base, double exponent) {
  return Exp(exponent * Log(base));
}

LOCKSTEP_HOST_DEVICE inline double Softplus(double x) {
  return (x < 0 ? 0 : x) + Log1p(Exp(-std::abs(x)));
}

// -log(-log1p(-u)) for u = (bits + 1/2) / 2^32.
LOCKSTEP_HOST_DEVICE inline double GumbelNoise(std::uint32_t bits) {
  return -Log(-Log1p(-((bits + 0.5) * 0x1p-32)));
}

struct SineCosine {
  double sin;
  double cos;
};

// Within 2^-52 of the true values, for |x| up to 2^40.
LOCKSTEP_HOST_DEVICE inline SineCosine SinCos(double x) {
  const double quarters = internal::Round(x * (2 * std::numbers::inv_pi));
  const double r =
      std::fma(-quarters, 0x1.1a62633145c07p-54, std::fma(-quarters, std::numbers::pi / 2, x));
  const double square = -(r * r);
  const double sin = r + r * square * internal::Taylor<3, 2, 8>(square);
  const double cos = internal::Taylor<0, 2, 9>(square);

  const double quadrant = quarters - 4 * internal::Round(quarters / 4);
  if (quadrant == 0) return {sin, cos};
  if (quadrant == 1) return {cos, -sin};
  if (quadrant == -1) return {-cos, sin};
  return {-sin, -cos};
}

}  // namespace lockstep::math
