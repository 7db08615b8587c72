// Every kernel against the CPU's scalar recipes, bit for bit.

#include <array>
#include <cmath>
#include <functional>
#include <limits>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/storages.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/trials.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using enum DType;
using cuda::Storage;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void ExpectTheCpusBits(const std::function<void(Trial&)>& work, cuda::CudaOptions options = {}) {
  options.self_check = false;
  const auto gpu = cuda::CreateCudaOps(options);
  EXPECT_EQ(FirstDifference(*gpu, *cpu::CreateCpuOps({.dtype = options.dtype}), work),
            std::nullopt);
  EXPECT_GT(gpu->counts().eager_steps, 0);
}

// Rows that are zero, denormal, tiny, huge, of mixed sizes, and not finite.
Matrix Extremes(Trial& trial, int cols) {
  constexpr std::array kScales{0.0F, 1e-41F, 1e-31F, 1e-17F, 1e5F, 3e38F, 1.0F, 1.0F, 1.0F};
  std::vector<float> values = trial.RandomValues(Count(kScales) * cols);
  for (int i = 0; i < Count(values); ++i) values[i] *= kScales[i / cols];
  for (int i = 0; i < cols; ++i)
    values[6 * cols + i] = std::ldexp(values[6 * cols + i], i % 40 - 20);
  values[7 * cols + cols / 2] = kInfinity;
  values[8 * cols + cols - 1] = kNan;
  const Matrix x = trial.Random(Count(kScales), cols);
  trial.ops().Upload(values, x);
  return x;
}

class Products : public testing::TestWithParam<int> {
 protected:
  Storage storage_ = AllStorages()[GetParam()].second;
};

TEST_P(Products, HaveTheRecipesBitsOnRaggedShapes) {
  for (const DType dtype : {kBFloat16, kFloat32}) {
    SCOPED_TRACE(NameOf(dtype));
    ExpectTheCpusBits(
        [&](Trial& trial) {
          cuda::TryProducts(trial, storage_, 1, 1, std::array{1});
          cuda::TryProducts(trial, storage_, 67, 77, std::array{1, 8, 9, 33});
          cuda::TryProducts(trial, storage_, 17, 1090, std::array{5, 18});
          if (dtype == kFloat32 && !FullRun()) return;
          // More spans than a block has warps, and more rows than a panel.
          cuda::TryProducts(trial, storage_, 9, 4650, std::array{2});
          cuda::TryProducts(trial, storage_, 5, FullRun() ? 2600 : 40, std::array{131});
        },
        {.dtype = dtype});
  }
}

TEST_P(Products, HaveTheRecipesBitsForExtremeActivations) {
  ExpectTheCpusBits([&](Trial& trial) {
    const auto weight = cuda::RandomWeight(trial, storage_, 20, 100);
    const Matrix x = Extremes(trial, 100);
    const Matrix out = trial.Random(x.rows, 20);
    trial.ops().Linear(x, std::array{Projection{.weight = weight.get(), .out = out}});
    trial.Record("a product", out);
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, Products, testing::Range(0, Count(AllStorages())),
                         [](const auto& each) { return AllStorages()[each.param].first; });

TEST(Kernels, ProductsOfAllFormatsShareACallInWaves) {
  ExpectTheCpusBits(
      [](Trial& trial) {
        std::vector<std::unique_ptr<Weight>> weights(5);
        for (auto& weight : weights) weight = cuda::RandomWeight(trial, {}, 6, 70);
        for (const auto& [name, storage] : AllStorages()) {
          weights.push_back(cuda::RandomWeight(trial, storage, 6, 70));
        }
        const Matrix out = trial.Random(7, 6 * Count(weights));
        std::vector<Projection> projections(weights.size());
        for (int i = 0; i < Count(weights); ++i) {
          projections[i] = {.weight = weights[i].get(), .out = out.Cols(6 * i, 6)};
        }
        trial.ops().Linear(trial.Random(7, 70), projections);
        trial.Record("products", out);
      },
      {.wave_bytes = 1200});
}

TEST(Kernels, RowOperationsHaveTheRecipesBits) {
  ExpectTheCpusBits([](Trial& trial) {
    trial.RowOperations();
    for (const auto& [rows, size] : {std::pair{1, 1}, {37, 15}, {5, 128}, {3, 300}, {1, 4200}}) {
      cuda::TryRows(trial, rows, size);
    }
    const Matrix x = Extremes(trial, 50);
    const Matrix out = trial.Random(x.rows, x.cols);
    trial.ops().RmsNorm(x, trial.RandomVector(25), 0, out);
    trial.Record("an extreme norm", out);
    trial.ops().SwiGlu(x, Extremes(trial, 50), out);
    trial.Record("an extreme SwiGLU", out);
    trial.ops().SigmoidGate(x, Extremes(trial, 50), out);
    trial.Record("an extreme gate", out);
  });
}

TEST(Kernels, ExpertsHaveTheRecipesBits) {
  std::vector<Storage> all;
  for (const auto& [name, storage] : AllStorages()) all.push_back(storage);
  const std::array mxfp4{StorageNamed("mxfp4")};
  const std::array bfloat16{StorageNamed("bfloat16")};
  ExpectTheCpusBits([&](Trial& trial) {
    cuda::TryMixture(trial, {.storages = mxfp4, .shared = false, .clamped = true},
                     std::array{1, 7, 90});
    cuda::TryMixture(trial, {.storages = bfloat16, .experts = 3, .top_k = 3}, std::array{40});
    cuda::TryMixture(trial, {.storages = all, .width_step = 11}, std::array{3});
    cuda::TryMixture(trial,
                     {.storages = bfloat16,
                      .experts = FullRun() ? 1100 : 70,
                      .top_k = 9,
                      .hidden = 8,
                      .width = 4,
                      .normalize = false},
                     std::array{2});
  });
  ExpectTheCpusBits(
      [&](Trial& trial) { cuda::TryMixture(trial, {.storages = mxfp4}, std::array{34}); },
      {.dtype = kFloat32, .wave_bytes = 30000});
}

TEST(Kernels, ANanAmongARoutersLogitsSpoilsItsRowAlone) {
  ExpectTheCpusBits([](Trial& trial) {
    const auto part = [&] { return Expert::Part{cuda::RandomWeight(trial, {}, 12, 12)}; };
    Experts experts{.top_k = 2};
    for (int i = 0; i < 6; ++i) experts.routed.push_back({part(), part(), part()});
    const Matrix logits = Extremes(trial, 6);
    const Matrix out = trial.Random(logits.rows, 12);
    trial.ops().AddExperts(trial.Random(logits.rows, 12), logits, experts, out);
    trial.Record("a mixture", out);
  });
}

class Caches : public testing::TestWithParam<DType> {};

TEST_P(Caches, AttentionHasTheRecipesBits) {
  const auto shape = [&](int kv_heads, int head_dim, int block_size) {
    return KvShape{2, kv_heads, head_dim, block_size, GetParam()};
  };
  ExpectTheCpusBits([&](Trial& trial) {
    cuda::TryAttention(trial, shape(2, 22, 48), 1, 230, {.layer = 1, .scale = 0.3F}, false);
    cuda::TryAttention(trial, shape(1, 256, 16), 1, 100, {.scale = 0.1F, .window = 20}, true);
    cuda::TryAttention(trial, shape(1, 8, 16), 5, 120,
                       {.window = 140, .first_position = 17, .causal = false}, false);
    if (FullRun()) cuda::TryAttention(trial, shape(2, 128, 16), 8, 2200, {.scale = 0.1F}, true);
  });
  // With no room for the results of single spans, one block takes them all.
  ExpectTheCpusBits(
      [&](Trial& trial) { cuda::TryAttention(trial, shape(1, 6, 16), 1, 260, {}, true); },
      {.wave_bytes = 1});
}

TEST_P(Caches, RoundsAndSaturatesAsTheCpusDoes) {
  ExpectTheCpusBits([&](Trial& trial) {
    const auto cache = trial.ops().CreateKvCache({1, 1, 40, 16, GetParam()}, 1);
    const Matrix values = Extremes(trial, 40);
    const Matrix out = trial.Random(values.rows, 40);
    const std::array blocks{BlockId{0}};
    trial.ops().Attention(trial.Random(values.rows, 40), trial.Random(values.rows, 40), values,
                          std::array{SequenceSpan{values.rows, 0, blocks}}, {.window = 1}, *cache,
                          out);
    trial.Record("extreme values", out);
    trial.ops().Attention(trial.Random(values.rows, 40), values, trial.Random(values.rows, 40),
                          std::array{SequenceSpan{values.rows, 0, blocks}}, {.window = 2}, *cache,
                          out);
    trial.Record("extreme keys", out);
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, Caches,
                         testing::Values(kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2),
                         [](const auto& each) { return NameOf(each.param); });

TEST(Kernels, DeltaNetHasTheRecipesBits) {
  ExpectTheCpusBits([](Trial& trial) {
    trial.DeltaNet();
    cuda::TryDeltaNet(trial, {2, 2, 4, 21, 35, 4}, 11);
    cuda::TryDeltaNet(trial, {1, 1, 1, 256, 5, 8}, 3);
    cuda::TryDeltaNet(trial, {1, 1, 2, 1, 256, 1}, 3);
  });
  for (const int wave_rows : {1, 3, 7}) {
    ExpectTheCpusBits([](Trial& trial) { cuda::TryDeltaNet(trial, {1, 1, 2, 8, 6, 4}, 13); },
                      {.wave_bytes = wave_rows * 128});
  }
}

TEST(Kernels, SamplingHasTheRecipesBits) {
  ExpectTheCpusBits([](Trial& trial) {
    trial.Sampling();
    for (const int tokens : {1, 3, 65, 700})
      cuda::TrySampling(trial, FullRun() ? 2000 : 100, tokens);
    cuda::TrySampling(trial, FullRun() ? 64 : 6, FullRun() ? 151936 : 17000);
  });
}

TEST(Kernels, SamplingHasTheRecipesBitsForExtremeLogitsAndOptions) {
  const std::vector<SampleSpec> specs{
      {.top_logprobs = 50},
      {.temperature = 1e-30F, .top_p = 1e-9F, .top_logprobs = 3},
      {.temperature = kInfinity,
       .min_p = 1,
       .top_logprobs = 3,
       .logprobs_mode = LogprobsMode::kProcessedLogits},
      {.bias = {{TokenId{1}, 3e38F}},
       .repeated = {TokenId{1}, TokenId{2}},
       .repetition_penalty = 1e-30F,
       .temperature = 1,
       .top_k = 2,
       .top_logprobs = 4,
       .logprobs_mode = LogprobsMode::kProcessedLogprobs},
      {.grammar_mask = std::make_shared<TokenMask>(), .top_logprobs = 1},
      {.allowed = {TokenId{3}}, .banned = {TokenId{3}, TokenId{3}}}};
  ExpectTheCpusBits([&](Trial& trial) {
    for (const SampleSpec& spec : specs) {
      const Matrix logits = Extremes(trial, 40);
      std::vector<Sample> samples(logits.rows);
      trial.ops().SampleRows(logits, std::vector(logits.rows, spec), samples);
      trial.Record("spec " + std::to_string(&spec - specs.data()), samples);
    }
  });
}

}  // namespace
}  // namespace lockstep::test
