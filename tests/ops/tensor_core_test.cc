#include "ops/tensor_core.h"

#include <array>
#include <bit>
#include <cstdint>
#include <fstream>
#include <sstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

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

// A line of the recordings has one case's factors, each widened to float32, in hexadecimal.
std::vector<std::uint16_t> ReadFactors(std::istream& file, DType dtype) {
  std::string line;
  std::getline(file, line);
  std::istringstream words(line);
  std::vector<std::uint16_t> factors;
  for (std::uint32_t bits = 0; words >> std::hex >> bits;) {
    const auto value = std::bit_cast<float>(bits);
    factors.push_back(dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value));
  }
  return factors;
}

// The recordings are model_validation/ of north-numerical-computing/MATLAB-tensor-core on GitHub.
TEST(TensorCores, GiveTheBitsThatWereRecordedOnFourKindsOfCard) {
  const auto data = test::ExternalData("tensor_cores");
  if (!data) GTEST_SKIP() << "$LOCKSTEP_TEST_DATA has no tensor_cores/";
  for (const auto& [card, core] :
       {std::pair{"A100", kAmpere}, {"Ada", kAmpere}, {"H100", kHopper}, {"B200", kHopper}}) {
    for (const auto& [type, dtype] :
         {std::pair{"bf16", DType::kBFloat16}, {"fp16", DType::kFloat16}}) {
      const std::filesystem::path folder = *data / card / type;
      std::ifstream a(folder / fmt::format("a_{}_{}.txt", card, type));
      std::ifstream b(folder / fmt::format("b_{}_{}.txt", card, type));
      std::ifstream c(folder / fmt::format("c_{}_fp32.txt", card));
      std::ifstream d(folder / fmt::format("d_{}_fp32.txt", card));
      int equal = 0;
      for (std::string accumulator, result; c >> accumulator && d >> result;) {
        const std::uint32_t bits = DotBits(core, dtype, ReadFactors(a, dtype),
                                           ReadFactors(b, dtype), std::stoul(accumulator, {}, 2));
        if (bits == std::stoul(result, {}, 2)) ++equal;
      }
      EXPECT_EQ(equal, 5000) << folder;
    }
  }
}

}  // namespace
}  // namespace lockstep::recipe
