// What a step asks of an emulated GPU.

#include <cstdint>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "cuda/cards.h"
#include "cuda/emulation/machine.h"
#include "models/harness.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/self_check/recorder.h"

namespace lockstep::test {
namespace {

TEST(Launches, AreAtMostNineForADenseLayer) {
  const Cards cards(Arithmetic::kHopper, 1);
  // Of a prompt, one row and six rows.
  const auto launches = [](int layers) {
    const auto runner = Load(Fixture("drafters/dense"),
                             {.arithmetic = Arithmetic::kHopper,
                              .dummy_weights = true,
                              .hf_overrides = fmt::format(R"({{"num_hidden_layers": {}}})", layers),
                              .device = DeviceChoice::kCuda,
                              .cuda_graphs = false,
                              .threads = 1,
                              .max_model_len = 64});
    const std::vector tokens(48, TokenId{3});
    std::vector<std::int64_t> counts;
    int start = 0;
    for (const int rows : {40, 1, 6}) {
      emulation::TheMachine().launches = 0;
      runner->Run({.entries = {ScoringEntry(*runner, tokens, start, start + rows, 0)}});
      counts.push_back(emulation::TheMachine().launches);
      start += rows;
    }
    return counts;
  };
  const auto one = launches(1);
  const auto two = launches(2);
  for (int step = 0; step < Count(one); ++step) {
    fmt::print("step {}: {} launches for each layer\n", step, two[step] - one[step]);
    EXPECT_GT(two[step], one[step]);
    EXPECT_LE(two[step] - one[step], 9);
  }
}

TEST(Launches, OfTheSamplerDoNotDependOnTheOptions) {
  const auto ops = cuda::CreateCudaOps({.self_check = false});
  self_check::Recorder recorder(*ops);
  const auto sample = [&](const SampleSpec& spec) {
    std::vector<Sample> samples(2);
    ops->SampleRows(recorder.Random(2, 100), std::vector{SampleSpec{}, spec}, samples);
  };
  sample({});
  sample({});
  const std::int64_t replayed = ops->counts().replayed_steps;
  sample({.temperature = 1, .top_k = 5, .top_p = 0.5F});
  sample({.banned = {TokenId{1}}, .top_logprobs = 3});
  sample({.given = TokenId{7}});
  EXPECT_EQ(ops->counts().replayed_steps, replayed + 3);
}

}  // namespace
}  // namespace lockstep::test
