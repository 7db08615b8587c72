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
#include "ops/self_check/cases.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using enum DType;
using self_check::Recorder;
using self_check::Storage;

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

void ExpectTheCpusBits(const std::function<void(Recorder&)>& work, cuda::CudaOptions options = {}) {
  options.self_check = false;
  const auto gpu = cuda::CreateCudaOps(options);
  EXPECT_EQ(FirstDifference(*gpu, *cpu::CreateCpuOps({.dtype = options.dtype}), work),
            std::nullopt);
  EXPECT_GT(gpu->counts().eager_steps, 0);
}

// Rows that are zero, denormal, tiny, huge, of mixed sizes, and not finite.
Matrix Extremes(Recorder& recorder, int cols) {
  constexpr std::array kScales{0.0F, 1e-41F, 1e-31F, 1e-17F, 1e5F, 3e38F, 1.0F, 1.0F, 1.0F};
  std::vector<float> values = recorder.RandomValues(Count(kScales) * cols);
  for (int i = 0; i < Count(values); ++i) values[i] *= kScales[i / cols];
  for (int i = 0; i < cols; ++i)
    values[6 * cols + i] = std::ldexp(values[6 * cols + i], i % 40 - 20);
  values[7 * cols + cols / 2] = kInfinity;
  values[8 * cols + cols - 1] = kNan;
  const Matrix x = recorder.Random(Count(kScales), cols);
  recorder.ops().Upload(values, x);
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
        [&](Recorder& recorder) {
          RunProducts(recorder, storage_, 1, 1, std::array{1});
          RunProducts(recorder, storage_, 67, 77, std::array{1, 8, 9, 33});
          RunProducts(recorder, storage_, 17, 1090, std::array{5, 18});
          if (dtype == kFloat32 && !FullRun()) return;
          // More spans than a block has warps, and more rows than a panel.
          RunProducts(recorder, storage_, 9, 4650, std::array{2});
          RunProducts(recorder, storage_, 5, FullRun() ? 2600 : 40, std::array{131});
        },
        {.dtype = dtype});
  }
}

TEST_P(Products, HaveTheRecipesBitsForExtremeActivations) {
  ExpectTheCpusBits([&](Recorder& recorder) {
    const auto weight = RandomWeight(recorder, storage_, 20, 100);
    const Matrix x = Extremes(recorder, 100);
    const Matrix out = recorder.Random(x.rows, 20);
    recorder.ops().Linear(x, std::array{Projection{.weight = weight.get(), .out = out}});
    recorder.Record("a product", out);
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, Products, testing::Range(0, Count(AllStorages())),
                         [](const auto& each) { return AllStorages()[each.param].first; });

TEST(Kernels, ProductsOfAllFormatsShareACallInWaves) {
  ExpectTheCpusBits(
      [](Recorder& recorder) {
        std::vector<std::unique_ptr<Weight>> weights(5);
        for (auto& weight : weights) weight = RandomWeight(recorder, {}, 6, 70);
        for (const auto& [name, storage] : AllStorages()) {
          weights.push_back(RandomWeight(recorder, storage, 6, 70));
        }
        const Matrix out = recorder.Random(7, 6 * Count(weights));
        std::vector<Projection> projections(weights.size());
        for (int i = 0; i < Count(weights); ++i) {
          projections[i] = {.weight = weights[i].get(), .out = out.Cols(6 * i, 6)};
        }
        recorder.ops().Linear(recorder.Random(7, 70), projections);
        recorder.Record("products", out);
      },
      {.wave_bytes = 1200});
}

TEST(Kernels, RowOperationsHaveTheRecipesBits) {
  ExpectTheCpusBits([](Recorder& recorder) {
    for (const auto& [rows, size] : {std::pair{1, 1}, {37, 15}, {5, 128}, {3, 300}, {1, 4200}}) {
      RunRows(recorder, rows, size);
    }
    const Matrix x = Extremes(recorder, 50);
    const Matrix out = recorder.Random(x.rows, x.cols);
    recorder.ops().RmsNorm(x, recorder.RandomVector(25), 0, out);
    recorder.Record("an extreme norm", out);
    recorder.ops().Glu(kSwiGlu, x, Extremes(recorder, 50), out);
    recorder.Record("an extreme SwiGLU", out);
    recorder.ops().Glu(kGeGlu, x, Extremes(recorder, 50), out);
    recorder.Record("an extreme GeGLU", out);
    recorder.ops().SigmoidGate(x, Extremes(recorder, 50), out);
    recorder.Record("an extreme gate", out);
    for (const auto kind : {Elementwise::Kind::kSoftplus, Elementwise::Kind::kTanh}) {
      const Matrix mapped = Extremes(recorder, 50);
      recorder.ops().Map({kind}, mapped);
      recorder.Record("an extreme function", mapped);
    }
  });
}

TEST(Kernels, ExpertsHaveTheRecipesBits) {
  std::vector<Storage> all;
  for (const auto& [name, storage] : AllStorages()) all.push_back(storage);
  const std::array mxfp4{StorageNamed("mxfp4")};
  const std::array bfloat16{StorageNamed("bfloat16")};
  ExpectTheCpusBits([&](Recorder& recorder) {
    RunMixture(recorder, {.storages = mxfp4, .shared = false, .clamped = true},
               std::array{1, 7, 90});
    RunMixture(recorder, {.storages = bfloat16, .experts = 3, .top_k = 3}, std::array{40});
    RunMixture(recorder, {.storages = all, .width_step = 11}, std::array{3});
    RunMixture(recorder, {.storages = all, .experts = 6, .sigmoid_groups = 3, .gated = false},
               std::array{5});
    RunMixture(recorder,
               {.storages = bfloat16,
                .experts = FullRun() ? 512 : 72,
                .top_k = 9,
                .hidden = 8,
                .width = 4,
                .normalize = false,
                .sigmoid_groups = 8},
               std::array{2});
    RunMixture(recorder,
               {.storages = bfloat16,
                .experts = FullRun() ? 1100 : 70,
                .top_k = 9,
                .hidden = 8,
                .width = 4,
                .normalize = false},
               std::array{2});
  });
  ExpectTheCpusBits(
      [&](Recorder& recorder) { RunMixture(recorder, {.storages = mxfp4}, std::array{34}); },
      {.dtype = kFloat32, .wave_bytes = 30000});
}

TEST(Kernels, ANanAmongARoutersLogitsSpoilsItsRowAlone) {
  ExpectTheCpusBits([](Recorder& recorder) {
    const auto part = [&] { return Expert::Part{RandomWeight(recorder, {}, 12, 12)}; };
    Experts experts;
    for (int i = 0; i < 6; ++i) experts.routed.push_back({part(), part(), part()});
    const Matrix logits = Extremes(recorder, 6);
    const Matrix out = recorder.Random(logits.rows, 12);
    const Routing routing{recorder.Random(logits.rows, 2), recorder.Random(logits.rows, 2)};
    recorder.ops().Route(logits, {.top_k = 2}, routing);
    recorder.ops().AddExperts(recorder.Random(logits.rows, 12), routing, experts, out);
    recorder.Record("a mixture", out);
    recorder.ops().Route(
        logits,
        {.top_k = 2, .scoring = RouterSpec::Scoring::kSigmoid, .groups = 3, .top_groups = 2},
        routing);
    recorder.Record("a choice by sigmoids", routing.experts);
    recorder.Record("a weighting by sigmoids", routing.weights);
  });
}

class Caches : public testing::TestWithParam<DType> {};

TEST_P(Caches, AttentionHasTheRecipesBits) {
  const auto shape = [&](int kv_heads, int head_dim, int block_size) {
    return KvShape{2, kv_heads, head_dim, block_size, GetParam()};
  };
  ExpectTheCpusBits([&](Recorder& recorder) {
    RunAttention(recorder, {shape(2, 22, 48), 1, 230, {.layer = 1, .scale = 0.3F}, false});
    RunAttention(recorder, {shape(1, 256, 16), 1, 100, {.scale = 0.1F, .window = 20}, true});
    RunAttention(
        recorder,
        {shape(1, 8, 16), 5, 120, {.window = 140, .first_position = 17, .causal = false}, false});
    if (FullRun()) RunAttention(recorder, {shape(2, 128, 16), 8, 2200, {.scale = 0.1F}, true});
  });
  // With no room for the results of single spans, one block takes them all.
  ExpectTheCpusBits(
      [&](Recorder& recorder) { RunAttention(recorder, {shape(1, 6, 16), 1, 260, {}, true}); },
      {.wave_bytes = 1});
}

TEST_P(Caches, OfDifferentShapesShareAPoolOfBlocks) {
  ExpectTheCpusBits([&](Recorder& recorder) {
    const std::array shapes{KvShape{3, 1, 6, 16, GetParam()}, KvShape{2, 2, 40, 16, GetParam()}};
    const KvCaches caches = recorder.ops().CreateKvCaches(shapes, 4);
    // Their blocks alternate, and the second round reads what both have stored in the first.
    for (const SequenceSpan rows : {SequenceSpan{30, 0}, SequenceSpan{2, 30}}) {
      for (int i = 0; i < Count(shapes); ++i) {
        const std::array blocks{BlockId{i}, BlockId{2 + i}};
        const int width = shapes[i].kv_heads * shapes[i].head_dim;
        for (int layer = 0; layer < shapes[i].layers; ++layer) {
          const Matrix x = recorder.Random(rows.rows, width);
          const Matrix out = recorder.Random(rows.rows, width);
          recorder.ops().Attention(
              x, x, x, *caches[i]->Plan(std::array{SequenceSpan{rows.rows, rows.start, blocks}}),
              {.layer = layer}, out);
          recorder.Record("attention", out);
        }
      }
    }
  });
}

TEST_P(Caches, RoundsAndSaturatesAsTheCpusDoes) {
  ExpectTheCpusBits([&](Recorder& recorder) {
    const auto cache = recorder.ops().CreateKvCache({1, 1, 40, 16, GetParam()}, 1);
    const Matrix values = Extremes(recorder, 40);
    const Matrix out = recorder.Random(values.rows, 40);
    const std::array blocks{BlockId{0}};
    recorder.ops().Attention(recorder.Random(values.rows, 40), recorder.Random(values.rows, 40),
                             values, *cache->Plan(std::array{SequenceSpan{values.rows, 0, blocks}}),
                             {.window = 1}, out);
    recorder.Record("extreme values", out);
    recorder.ops().Attention(
        recorder.Random(values.rows, 40), values, recorder.Random(values.rows, 40),
        *cache->Plan(std::array{SequenceSpan{values.rows, 0, blocks}}), {.window = 2}, out);
    recorder.Record("extreme keys", out);
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, Caches,
                         testing::Values(kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2),
                         [](const auto& each) { return NameOf(each.param); });

TEST(Kernels, DeltaNetHasTheRecipesBits) {
  ExpectTheCpusBits([](Recorder& recorder) {
    RunDeltaNet(recorder, {2, 4, 21, 35, 4}, 11);
    RunDeltaNet(recorder, {1, 1, 256, 5, 8}, 3);
    RunDeltaNet(recorder, {1, 2, 1, 256, 1}, 3);
  });
  for (const int wave_rows : {1, 3, 7}) {
    ExpectTheCpusBits([](Recorder& recorder) { RunDeltaNet(recorder, {1, 2, 8, 6, 4}, 13); },
                      {.wave_bytes = wave_rows * 128});
  }
}

TEST(Kernels, CausalConvHasTheRecipesBits) {
  ExpectTheCpusBits([](Recorder& recorder) {
    RunCausalConv(recorder, {300, 4}, 7);
    RunCausalConv(recorder, {5, 5, 8}, 40);
    RunCausalConv(recorder, {17, 1}, 3);
  });
}

TEST(Kernels, SelectiveScanHasTheRecipesBits) {
  ExpectTheCpusBits([](Recorder& recorder) {
    RunScan(recorder, {2, 4, 35, 20}, 11);
    RunScan(recorder, {1, 2, 64, 128}, 18);
    RunScan(recorder, {1, 1, 3, 256}, 3);
  });
  ExpectTheCpusBits([](Recorder& recorder) { RunScan(recorder, {1, 2, 6, 8}, 13); },
                    {.wave_bytes = 3 * 128});
}

TEST(Kernels, SamplingHasTheRecipesBits) {
  ExpectTheCpusBits([](Recorder& recorder) {
    for (const int tokens : {1, 3, 65, 700}) RunSampling(recorder, FullRun() ? 2000 : 100, tokens);
    RunSampling(recorder, FullRun() ? 64 : 6, FullRun() ? 151936 : 17000);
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
  ExpectTheCpusBits([&](Recorder& recorder) {
    for (const SampleSpec& spec : specs) {
      const Matrix logits = Extremes(recorder, 40);
      std::vector<Sample> samples(logits.rows);
      recorder.ops().SampleRows(logits, std::vector(logits.rows, spec), samples);
      recorder.Record("spec " + std::to_string(&spec - specs.data()), samples);
    }
  });
}

}  // namespace
}  // namespace lockstep::test
