// What latent attention makes of a quantised checkpoint.

#include <gtest/gtest.h>

#include "formats/checkpoint.h"

namespace lockstep::test {
namespace {

// Its kv_b_proj is in FP8 blocks that straddle heads, in 4 bits with an order of inputs, and in
// NVFP4.
TEST(LatentAttention, AbsorbsQuantisedMatrices) {
  EXPECT_LT(Checkpoint("deepseek_v32_mixed").Error(), kTolerance);
}

TEST(LatentAttention, AppliesTheScaleOfAnFp8Cache) {
  Checkpoint checkpoint = Checkpoint::OfFamily("mistral4");
  const auto error_with = [&](float scale) {
    checkpoint.tensors["language_model.model.layers.0.self_attn.k_scale"] = {
        "F32", {1}, {reinterpret_cast<const char*>(&scale), sizeof scale}};
    return checkpoint.Error(DType::kFloat8E4M3);
  };
  // A power of two changes only what underflows, until the cache saturates.
  const double unscaled = error_with(1);
  EXPECT_NEAR(error_with(0.125F), unscaled, 0.1 * unscaled);
  EXPECT_GT(error_with(0x1p-12F), 2 * unscaled);
}

}  // namespace
}  // namespace lockstep::test
