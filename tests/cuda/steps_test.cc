// The recurrence in registers, and the sampler on rows of several slices, against their recipes.

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/self_check/cases.h"

namespace lockstep::test {
namespace {

using self_check::Recorder;

std::optional<std::string> DifferenceFromRecipes(Arithmetic recipes, cuda::CudaOptions options,
                                                 const std::function<void(Recorder&)>& work) {
  options.self_check = false;
  return FirstDifference(*cuda::CreateCudaOps(options), *cpu::CreateCpuOps({.arithmetic = recipes}),
                         work);
}

// No tensor core takes part, so any card computes both arithmetics.
TEST(Kernels, DeltaNetInRegistersHasTheBitsOfTheTensorCoresRecipe) {
  using enum Arithmetic;
  const auto ragged = [](Recorder& recorder) { RunDeltaNet(recorder, {2, 4, 21, 35, 4}, 11); };
  EXPECT_EQ(DifferenceFromRecipes(kAmpere, {.arithmetic = kAmpere}, ragged), std::nullopt);
  EXPECT_NE(DifferenceFromRecipes(kPortable, {.arithmetic = kAmpere}, ragged), std::nullopt);
  EXPECT_EQ(DifferenceFromRecipes(kHopper, {.arithmetic = kHopper},
                                  [](Recorder& recorder) {
                                    RunDeltaNet(recorder, {1, 2, 128, 33, 4}, 25);
                                    RunDeltaNet(recorder, {1, 1, 256, 5, 8}, 9);
                                    RunDeltaNet(recorder, {1, 1, 131, 1, 2}, 8);
                                    RunDeltaNet(recorder, {1, 2, 1, 70, 1}, 3);
                                  }),
            std::nullopt);
  for (const int wave_rows : {1, 9}) {
    EXPECT_EQ(DifferenceFromRecipes(
                  kAmpere, {.arithmetic = kAmpere, .wave_bytes = wave_rows * 128},
                  [](Recorder& recorder) { RunDeltaNet(recorder, {1, 2, 8, 6, 4}, 13); }),
              std::nullopt);
  }
}

TEST(Kernels, SamplingHasTheRecipesBitsWhereverTheSlicesOfARowEnd) {
  // The kit could not sweep kSliceTokens if a test included its header.
  constexpr int kSlice = 4096;
  constexpr int kTokens = 2 * kSlice + 3;
  constexpr auto kProcessed = LogprobsMode::kProcessedLogprobs;
  const std::vector<SampleSpec> specs{
      {.top_logprobs = kSlice + 1},
      {.temperature = 1, .top_p = 0.6F, .top_logprobs = 5, .logprobs_mode = kProcessed},
      {.temperature = 1e-4F, .top_k = 5000, .top_logprobs = 0, .logprobs_mode = kProcessed},
      {.temperature = 40,
       .top_k = 4500,
       .top_p = 0.9F,
       .top_logprobs = 0,
       .logprobs_mode = kProcessed},
      {.allowed = {TokenId{kTokens - 1}, TokenId{9}},
       .temperature = 2,
       .top_k = 3,
       .top_logprobs = 0,
       .logprobs_mode = LogprobsMode::kProcessedLogits,
       .scored_tokens = {TokenId{kTokens - 1}, TokenId{4}, TokenId{9}}}};
  const auto work = [&](Recorder& recorder) {
    // The first row is all one tie, and the last has a NaN in its last slice.
    std::vector<float> values = recorder.RandomValues(3 * kTokens);
    std::fill_n(values.begin(), kTokens, -0.0F);
    values.back() = std::nanf("");
    const Matrix logits = recorder.Random(3, kTokens);
    for (int i = 0; i < Count(specs); ++i) {
      std::array<Sample, 3> samples;
      recorder.ops().Upload(values, logits);
      recorder.ops().SampleRows(logits, std::vector(3, specs[i]), samples);
      recorder.Record("spec " + std::to_string(i), samples);
    }
  };
  EXPECT_EQ(DifferenceFromRecipes(Arithmetic::kPortable, {}, work), std::nullopt);
}

}  // namespace
}  // namespace lockstep::test
