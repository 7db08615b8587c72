// SmolLM2-135M-Instruct through the emulated tensor-core kernels.

#include <vector>

#include <gtest/gtest.h>

#include "cuda/cards.h"
#include "models/harness.h"
#include "support/full_test.h"
#include "text/tokenizer.h"

namespace lockstep::test {
namespace {

FULL_TEST(TensorCoreKernels, LetARealModelNameTheCapitalOfFrance) {
  if (!RealModel()) GTEST_SKIP() << "set LOCKSTEP_TEST_MODEL to run on real weights";
  const Cards cards(Arithmetic::kHopper, 1);
  const Tokenizer tokenizer(*RealModel() / "tokenizer.json");
  const auto reply = [&](DeviceChoice device) {
    const auto runner = Load(
        *RealModel(),
        {.arithmetic = Arithmetic::kHopper, .device = device, .max_model_len = 16, .blocks = 4});
    std::vector<TokenId> tokens = tokenizer.Encode("The capital of France is", false);
    std::vector<Sample> samples;
    for (int start = 0; samples.size() < 2; start = Count(tokens) - 1) {
      BatchEntry entry = ScoringEntry(*runner, tokens, start, Count(tokens), 0);
      entry.first_sampled_row = Count(entry.tokens) - 1;
      entry.samples = {SampleSpec{.top_logprobs = 5}};
      samples.push_back(runner->Run({.entries = {entry}}).at(0).at(0));
      tokens.push_back(samples.back().token);
    }
    EXPECT_EQ(tokenizer.Decode(tokens, false), "The capital of France is Paris.");
    return samples;
  };
  EXPECT_EQ(reply(DeviceChoice::kCuda), reply(DeviceChoice::kCpu));
}

}  // namespace
}  // namespace lockstep::test
