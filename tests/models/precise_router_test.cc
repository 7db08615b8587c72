#include <algorithm>
#include <array>
#include <cmath>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "checkpoint/weight_loader.h"
#include "ops/cpu/cpu_ops.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

// Multiplying the identity shows the weights that a device really uses.
TEST(Float32Router, KeepsSixteenBitsOnTensorCoresWhereOneTermKeepsEight) {
  constexpr int kExperts = 5;
  constexpr int kInputs = 32;
  const std::string module = "model.layers.0.block_sparse_moe.gate";
  const auto ops = cpu::CreateCpuOps({.arithmetic = Arithmetic::kHopper});
  const auto tensors = OpenStoredTensors(Fixture("models/minimax_m2"));
  DeviceLoader loader(*ops, *tensors, Quantization::kInt4);
  const std::vector<float> stored = loader.ReadFloats(module + ".weight", {kExperts, kInputs});

  std::vector<float> identity(kInputs * kInputs);
  for (int i = 0; i < kInputs; ++i) identity[i * kInputs + i] = 1;
  std::vector<float> sums(kInputs * kExperts);
  std::vector<float> errors;
  for (const auto& term : loader.LoadPreciseMatrix(module, kExperts, kInputs)) {
    const Matrix out{sums.data(), kInputs, kExperts, kExperts};
    ops->Linear({identity.data(), kInputs, kInputs, kInputs},
                std::array{Projection{.weight = term.get(), .out = out, .accumulate = true}});
    float& worst = errors.emplace_back();
    for (int i = 0; i < Count(stored); ++i) {
      worst = std::max(worst, std::abs(out.Row(i % kInputs)[i / kInputs] / stored[i] - 1));
    }
  }
  ASSERT_EQ(errors.size(), 2);
  EXPECT_GT(errors[0], 0x1p-10F);
  EXPECT_LT(errors[1], 0x1p-16F);
}

}  // namespace
}  // namespace lockstep::test
