#include "ops/tensor_core.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <fstream>
#include <random>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "ops/tensor_core_recordings.h"
#include "support/environment.h"

namespace lockstep::recipe {
namespace {

std::uint32_t DotBits(const TensorCore& core, DType dtype, std::span<const std::uint16_t> a,
                      std::span<const std::uint16_t> b, std::uint32_t accumulator) {
  return std::bit_cast<std::uint32_t>(
      TensorCoreDot(core, dtype, a, b, std::bit_cast<float>(accumulator)));
}

TEST(TensorCores, AgreeWithExactArithmeticInEveryCorner) {
  std::ifstream file(test::Fixture("tensor_cores.txt"));
  int cases = 0;
  for (std::string kind, type; file >> kind >> type >> std::hex; ++cases) {
    std::array<std::uint16_t, 16> a{};
    std::array<std::uint16_t, 16> b{};
    std::uint32_t accumulator = 0;
    for (std::uint16_t& factor : a) file >> factor;
    for (std::uint16_t& factor : b) file >> factor;
    file >> accumulator;
    const DType dtype = type == "float16" ? DType::kFloat16 : DType::kBFloat16;
    for (const TensorCore& core : kTensorCores) {
      std::uint32_t expected = 0;
      ASSERT_TRUE(file >> expected);
      EXPECT_EQ(DotBits(core, dtype, a, b, accumulator), expected)
          << core.name << ", " << kind << ", line " << cases + 1;
    }
  }
  EXPECT_GE(cases, 150);
}

TEST(TensorCores, GiveTheBitsThatWereRecordedOnFourKindsOfCard) {
  const auto recordings = test::ReadTensorCoreRecordings();
  if (recordings.empty()) GTEST_SKIP() << "$LOCKSTEP_TEST_DATA has no tensor_cores/";
  for (const auto& [name, core, dtype, cases] : recordings) {
    int equal = 0;
    for (const auto& [a, b, accumulator, result] : cases) {
      if (DotBits(core, dtype, a, b, accumulator) == result) ++equal;
    }
    EXPECT_EQ(equal, 5000) << name;
  }
}

// The scales reach from underflow to overflow, and some factors are zeros or any bits at all.
TEST(TensorCores, GiveAProductTheBitsOfItsDotProducts) {
  std::mt19937 random;
  std::normal_distribution<float> normal;
  for (int round = 0; round < 400; ++round) {
    const TensorCore& core = kTensorCores[round % 2];
    const bool half = round / 2 % 2 == 0;
    const DType dtype = half ? DType::kFloat16 : DType::kBFloat16;
    const auto below = [&](int count) { return static_cast<int>(random() % count); };
    const int rows = 1 + below(round % 9 == 0 ? 40 : 4);
    const int columns = 1 + below(11);
    const int depth = 1 + below(round % 5 == 0 ? 150 : 20);
    const float scale = std::ldexp(1.0F, half ? below(36) - 22 : below(140) - 75);
    std::vector<std::uint16_t> factors((rows + columns) * depth);
    for (std::uint16_t& factor : factors) {
      // A block of the largest significands has the largest sum.
      const float x = round % 7 == 0 ? 1.99F : below(5) == 0 ? 0 : normal(random) * scale;
      factor = half ? FloatToFloat16(x) : FloatToBFloat16(x);
      if (below(500) == 0) factor = below(1 << 16);
    }
    std::vector<float> before(rows * columns);
    for (float& sum : before) sum = below(2) == 0 ? 0 : normal(random) * scale * scale;

    const auto row = [&](int i) { return std::span(factors).subspan(i * depth, depth); };
    std::vector<float> after = before;
    TensorCoreProduct(core, dtype, {row(0).data(), rows, depth}, {row(rows).data(), columns, depth},
                      depth, after.data(), columns);
    for (int i = 0; i < rows * columns; ++i) {
      ASSERT_EQ(std::bit_cast<std::uint32_t>(after[i]),
                DotBits(core, dtype, row(i / columns), row(rows + i % columns),
                        std::bit_cast<std::uint32_t>(before[i])))
          << "round " << round;
    }
  }
}

}  // namespace
}  // namespace lockstep::recipe
