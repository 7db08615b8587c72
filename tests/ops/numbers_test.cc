#include <bit>
#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <random>

#include <gtest/gtest.h>

#include "ops/dtype.h"
#include "ops/math.h"
#include "reference.h"
#include "support/environment.h"

namespace lockstep {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The largest `error` at random points between `low` and `high`.
double Worst(double low, double high, const std::function<long double(double)>& error) {
  std::mt19937_64 random(1);
  std::uniform_real_distribution<double> uniform(low, high);
  double worst = 0;
  for (int i = test::FullRun() ? 2'000'000 : 20'000; i > 0; --i) {
    const auto found = static_cast<double>(error(uniform(random)));
    worst = std::isnan(found) ? HUGE_VAL : std::max(worst, found);
  }
  return worst;
}

template <typename Float>
long double Ulps(Float actual, long double exact) {
  const Float rounded = std::abs(static_cast<Float>(exact));
  return std::abs(actual - exact) / (std::nextafter(rounded, 2 * rounded + 1) - rounded);
}

TEST(Math, ExpOfAFloatIsWithinOneUlpAndNeverDenormal) {
  const auto error = [](float x) { return Ulps(math::Exp(x), expl(x)); };
  EXPECT_LE(Worst(-87, 88, error), 1);
  EXPECT_LE(Worst(-1, 1, error), 1);
  EXPECT_EQ(math::Exp(0.0F), 1);
  EXPECT_TRUE(std::isnormal(math::Exp(-87.0F)));
  for (const float x : {88.01F, 1e10F, 3e38F, HUGE_VALF}) {
    EXPECT_EQ(math::Exp(-x), 0) << x;
    EXPECT_EQ(math::Exp(x), HUGE_VALF) << x;
  }
  EXPECT_TRUE(std::isnan(math::Exp(static_cast<float>(kNan))));
}

TEST(Math, ExpAndLogarithmsAreWithinTwoUlps) {
  const auto log = [](double x) { return Ulps(math::Log(x), logl(x)); };
  const auto log1p = [](double x) { return Ulps(math::Log1p(x), log1pl(x)); };
  EXPECT_LE(Worst(-745, 709.7, [](double x) { return Ulps(math::Exp(x), expl(x)); }), 2);
  EXPECT_LE(Worst(0.5, 2, log), 2);
  EXPECT_LE(Worst(-744, 709, [&](double x) { return log(std::exp(x)); }), 2);
  EXPECT_LE(Worst(-1, 3, log1p), 2);
  EXPECT_LE(Worst(-60, 0, [&](double x) { return log1p(-std::exp(x)); }), 2);

  EXPECT_EQ(math::Exp(-HUGE_VAL), 0);
  EXPECT_EQ(math::Exp(709.9), HUGE_VAL);
  EXPECT_EQ(math::Log(1), 0);
  EXPECT_EQ(math::Log(HUGE_VAL), HUGE_VAL);
  EXPECT_EQ(math::Log1p(-1), -HUGE_VAL);
  EXPECT_TRUE(std::isnan(math::Log(-1)));
  EXPECT_TRUE(std::isnan(math::Log1p(kNan)));
  EXPECT_TRUE(std::isnan(math::Exp(kNan)));
}

TEST(Math, PowIsAccurateForRotaryFrequencies) {
  for (const double base : {1e4, 5e5, 1e7}) {
    const auto error = [&](double x) { return Ulps(math::Pow(base, x), powl(base, x)); };
    EXPECT_LE(Worst(-1, 1, error), 3 * std::log(base));
    EXPECT_EQ(math::Pow(base, 0), 1);
  }
}

TEST(Math, SineAndCosineAreAccurateForLargeAngles) {
  const auto error = [](double x) {
    const auto [sin, cos] = math::SinCos(x);
    return std::max(std::abs(sin - sinl(x)), std::abs(cos - cosl(x)));
  };
  for (const double limit : {7.0, 1e6, 0x1p40}) EXPECT_LE(Worst(-limit, limit, error), 0x1p-52);
  EXPECT_EQ(math::SinCos(0).sin, 0);
  EXPECT_EQ(math::SinCos(0).cos, 1);
}

// Every finite value, every point halfway between two, and the floats on either side of those.
template <typename Bits>
void ExpectCorrectRounding(DType dtype, float (*widen)(Bits), Bits (*narrow)(float)) {
  constexpr int kSign = 1 << (8 * sizeof(Bits) - 1);
  const std::vector<double>& values = test::ValuesOf(dtype);
  for (int bits = 0; bits < Count(values); ++bits) {
    ASSERT_EQ(widen(bits), values[bits]);
    ASSERT_EQ(narrow(widen(bits)), bits);
    ASSERT_EQ(narrow(widen(bits | kSign)), bits | kSign);
    ASSERT_EQ(widen(bits | kSign), -values[bits]);
    if (bits == 0) continue;
    const auto middle = static_cast<float>((values[bits - 1] + values[bits]) / 2);
    ASSERT_EQ(narrow(std::nextafter(middle, 0.0F)), bits - 1);
    ASSERT_EQ(narrow(middle), bits & ~1);
    ASSERT_EQ(narrow(std::nextafter(middle, HUGE_VALF)), bits);
  }
  for (int bits = Count(values); bits < kSign; ++bits) ASSERT_FALSE(std::isfinite(widen(bits)));
  for (const std::uint32_t nan : {0x7F800001U, 0x7FC00000U, 0xFFFFFFFFU}) {
    EXPECT_TRUE(std::isnan(widen(narrow(std::bit_cast<float>(nan)))));
  }
}

TEST(DType, EveryTypeRoundsToNearestEven) {
  using enum DType;
  ExpectCorrectRounding(kFloat16, Float16ToFloat, FloatToFloat16);
  ExpectCorrectRounding(kBFloat16, BFloat16ToFloat, FloatToBFloat16);
  ExpectCorrectRounding(kFloat8E4M3, Float8E4M3ToFloat, FloatToFloat8<kFloat8E4M3>);
  ExpectCorrectRounding(kFloat8E5M2, Float8E5M2ToFloat, FloatToFloat8<kFloat8E5M2>);
}

TEST(DType, SixteenBitsOverflowAndEightSaturate) {
  using enum DType;
  EXPECT_EQ(Float16ToFloat(FloatToFloat16(65519)), 65504);
  EXPECT_EQ(Float16ToFloat(FloatToFloat16(65520)), HUGE_VALF);
  EXPECT_EQ(Float16ToFloat(FloatToFloat16(-1e30F)), -HUGE_VALF);
  EXPECT_EQ(BFloat16ToFloat(FloatToBFloat16(3.4e38F)), HUGE_VALF);
  for (const float x : {470.0F, 1e30F}) {
    EXPECT_EQ(Float8E4M3ToFloat(FloatToFloat8<kFloat8E4M3>(-x)), -448);
    EXPECT_EQ(Float8E5M2ToFloat(FloatToFloat8<kFloat8E5M2>(x * 140)), 57344);
  }
  EXPECT_TRUE(std::isnan(Float8E4M3ToFloat(FloatToFloat8<kFloat8E4M3>(HUGE_VALF))));
  EXPECT_EQ(Float8E5M2ToFloat(FloatToFloat8<kFloat8E5M2>(-HUGE_VALF)), -HUGE_VALF);
}

}  // namespace
}  // namespace lockstep
