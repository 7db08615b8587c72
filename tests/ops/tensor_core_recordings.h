#pragma once

#include <bit>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "ops/tensor_core.h"
#include "support/environment.h"

// What real cards computed: model_validation/ of north-numerical-computing/MATLAB-tensor-core on
// GitHub.
namespace lockstep::test {

struct RecordedDot {
  std::vector<std::uint16_t> a;
  std::vector<std::uint16_t> b;
  std::uint32_t accumulator;
  std::uint32_t result;
};

struct TensorCoreRecording {
  std::string name;
  recipe::TensorCore core;
  DType dtype;
  std::vector<RecordedDot> cases;
};

// A line has one case's factors, each widened to float32, in hexadecimal.
inline std::vector<std::uint16_t> ReadRecordedFactors(std::istream& file, DType dtype) {
  std::string line;
  std::getline(file, line);
  std::vector<std::uint16_t> factors;
  for (char *word = line.data(), *end = nullptr;; word = end) {
    const auto bits = static_cast<std::uint32_t>(std::strtoul(word, &end, 16));
    if (end == word) return factors;
    const auto value = std::bit_cast<float>(bits);
    factors.push_back(dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value));
  }
}

// Returns none unless $LOCKSTEP_TEST_DATA has them.
inline std::vector<TensorCoreRecording> ReadTensorCoreRecordings() {
  using recipe::kAmpere;
  using recipe::kHopper;
  const auto data = ExternalData("tensor_cores");
  if (!data) return {};
  std::vector<TensorCoreRecording> recordings;
  for (const auto& [card, core] :
       {std::pair{"A100", kAmpere}, {"Ada", kAmpere}, {"H100", kHopper}, {"B200", kHopper}}) {
    for (const auto& [type, dtype] :
         {std::pair{"bf16", DType::kBFloat16}, {"fp16", DType::kFloat16}}) {
      const std::filesystem::path folder = *data / card / type;
      std::ifstream a(folder / fmt::format("a_{}_{}.txt", card, type));
      std::ifstream b(folder / fmt::format("b_{}_{}.txt", card, type));
      std::ifstream c(folder / fmt::format("c_{}_fp32.txt", card));
      std::ifstream d(folder / fmt::format("d_{}_fp32.txt", card));
      recordings.push_back({folder, core, dtype, {}});
      for (std::string accumulator, result; c >> accumulator && d >> result;) {
        recordings.back().cases.push_back(
            {ReadRecordedFactors(a, dtype), ReadRecordedFactors(b, dtype),
             static_cast<std::uint32_t>(std::stoul(accumulator, nullptr, 2)),
             static_cast<std::uint32_t>(std::stoul(result, nullptr, 2))});
      }
    }
  }
  return recordings;
}

}  // namespace lockstep::test
