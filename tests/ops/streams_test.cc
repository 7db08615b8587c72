#include <cmath>
#include <vector>

#include <gtest/gtest.h>

#include "harness.h"

namespace lockstep::test {
namespace {

constexpr int kStreamRows = 5;
constexpr int kStreams = 3;
constexpr int kStreamWidth = 37;
constexpr int kStreamFloats = kStreamRows * kStreams * kStreamWidth;

// The index of the element of one stream that lies where `at` does in several.
int InOneStream(int at) {
  return at / (kStreams * kStreamWidth) * kStreamWidth + at % kStreamWidth;
}

TEST(Streams, AreMixedByTheFormula) {
  const std::vector<float> gates = RandomNormal(kStreamFloats, 1, 5);
  std::vector<float> x = RandomNormal(kStreamFloats, 2);
  std::vector<double> expected(kStreamFloats / kStreams);
  for (int at = 0; at < kStreamFloats; ++at) {
    expected[InOneStream(at)] += x[at] / (1 + std::exp(-double{gates[at]})) / kStreams;
  }
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> overwritten = gates;
    std::vector<float> out(expected.size(), 99);
    ops.MixStreams(View(overwritten, kStreams * kStreamWidth), View(x, kStreams * kStreamWidth),
                   View(out, kStreamWidth));
    return out;
  });
  EXPECT_LT(WorstError(actual, expected), 5e-7);
}

TEST(Streams, EachTakeTheirShareOfAResult) {
  std::vector<float> y = RandomNormal(kStreamFloats / kStreams, 1);
  std::vector<float> weights = RandomNormal(kStreamRows * kStreams, 2);
  const std::vector<float> x = RandomNormal(kStreamFloats, 3);
  std::vector<double> expected(x.begin(), x.end());
  for (int at = 0; at < kStreamFloats; ++at) {
    expected[at] += double{weights[at / kStreamWidth]} * y[InOneStream(at)];
  }
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> out = x;
    ops.AddToStreams(View(y, kStreamWidth), View(weights, kStreams),
                     View(out, kStreams * kStreamWidth));
    return out;
  });
  EXPECT_LT(WorstError(actual, expected), 2e-7);
}

TEST(Streams, AreMatchedByTheFormulaAlsoNearZero) {
  std::vector<float> a = RandomNormal(kStreamFloats, 1);
  std::vector<float> b = RandomNormal(kStreamFloats, 2);
  for (int at = 0; at < kStreamWidth; ++at) {
    a[at] = 0;
    a[kStreamWidth + at] *= 1e-9F;
  }
  std::vector<double> expected(kStreamFloats / kStreamWidth);
  for (int at = 0; at < kStreamFloats; ++at) expected[at / kStreamWidth] += double{a[at]} * b[at];
  for (double& dot : expected) {
    const double root = std::sqrt(std::fmax(std::abs(dot) / std::sqrt(kStreamWidth), 1e-6));
    dot = dot == 0 ? 0.5 : 1 / (1 + std::exp(-std::copysign(root, dot)));
  }
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> out(expected.size());
    ops.MatchStreams(View(a, kStreams * kStreamWidth), View(b, kStreams * kStreamWidth),
                     View(out, kStreams));
    return out;
  });
  EXPECT_LT(WorstError(actual, expected), 1e-6);
}

}  // namespace
}  // namespace lockstep::test
