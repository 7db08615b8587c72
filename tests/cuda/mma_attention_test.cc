// The attention of `ampere` and `hopper`: its kernels against its recipe, bit for bit, and the
// recipe against float64.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/cards.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/online_softmax.h"
#include "ops/self_check/cases.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using self_check::Recorder;

class MmaAttention : public testing::Test {
 protected:
  static Arithmetic AnyAtHand() {
    return Cards(Arithmetic::kHopper, 1).count() > 0 ? Arithmetic::kHopper : Arithmetic::kAmpere;
  }

  explicit MmaAttention(Arithmetic arithmetic = AnyAtHand()) : arithmetic_(arithmetic) {}

  void SetUp() override {
    if (cards_.count() == 0) GTEST_SKIP() << "This GPU has another arithmetic.";
  }

  std::unique_ptr<cuda::CudaOps> OpenGpu(cuda::CudaOptions options = {.self_check = false}) const {
    options.arithmetic = arithmetic_;
    return cuda::CreateCudaOps(options);
  }
  std::unique_ptr<Ops> OpenRecipes() const {
    return cpu::CreateCpuOps({.arithmetic = arithmetic_});
  }

  void ExpectTheRecipesBits(const std::function<void(Recorder&)>& work,
                            std::int64_t wave_bytes = cuda::CudaOptions{}.wave_bytes) const {
    const auto gpu = OpenGpu({.wave_bytes = wave_bytes, .self_check = false});
    EXPECT_EQ(FirstDifference(*gpu, *OpenRecipes(), work), std::nullopt);
  }

  Arithmetic arithmetic_;
  Cards cards_{arithmetic_, 1};
};

class MmaCaches : public MmaAttention,
                  public testing::WithParamInterface<std::tuple<Arithmetic, DType>> {
 protected:
  MmaCaches() : MmaAttention(std::get<0>(GetParam())) {}

  DType dtype_ = std::get<1>(GetParam());
};

// One sequence of one KV head, whose blocks run backwards and start as NaNs.
struct LoneSequence {
  LoneSequence(Recorder& recorder, DType dtype, int length, int group, int dims)
      : ops(recorder.ops()),
        cache(ops.CreateKvCache({2, 1, dims, 16, dtype}, CeilDiv(length, 16))),
        q(recorder.Random(length, group * dims)),
        k(recorder.Random(length, dims)),
        v(recorder.Random(length, dims)),
        out(recorder.Random(length, group * dims)) {
    for (int block = CeilDiv(length, 16) - 1; block >= 0; --block) {
      cache->Poison(blocks.emplace_back(BlockId{block}), 0);
    }
  }

  void Store(int rows, const AttentionSpec& spec = {}) const {
    ops.StoreKv(k.Rows(0, rows), v.Rows(0, rows),
                *cache->Plan(std::array{SequenceSpan{rows, 0, blocks}}), spec);
  }

  std::vector<float> Attend(int start, int rows, const AttentionSpec& spec = {}) const {
    ops.Attention(q.Rows(start, rows), k.Rows(start, rows), v.Rows(start, rows),
                  *cache->Plan(std::array{SequenceSpan{rows, start, blocks}}), spec,
                  out.Rows(start, rows));
    return Read(out.Rows(start, rows));
  }

  std::vector<float> Read(Matrix x) const {
    std::vector<float> values(static_cast<std::size_t>(x.rows) * x.cols);
    ops.Download(x, values);
    return values;
  }

  void Set(Matrix x, int row, int col, float value) const {
    ops.Upload(std::array{value}, x.Rows(row, 1).Cols(col, 1));
  }

  Ops& ops;
  std::unique_ptr<KvCache> cache;
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix out;
  std::vector<BlockId> blocks;
};

TEST_P(MmaCaches, HaveTheRecipesBitsAcrossTheEdgesOfSegments) {
  const auto shape = [&](int kv_heads, int head_dim, int block_size) {
    return KvShape{2, kv_heads, head_dim, block_size, dtype_};
  };
  // A quick run gives each arithmetic half of the wide heads.
  const bool odd = (ToIndex(arithmetic_) + ToIndex(dtype_)) % 2 == 1;
  ExpectTheRecipesBits([&](Recorder& recorder) {
    RunAttention(recorder, {.shape = shape(2, 22, 48),
                            .stored = 500,
                            .spec = {.layer = 1, .scale = 0.7F, .window = 70},
                            .sinks = true,
                            .steps = true});
    RunAttention(recorder, {.shape = shape(1, 2, 16),
                            .group = 5,
                            .stored = 50,
                            .spec = {.window = 60, .first_position = 17, .causal = false},
                            .chunk = 15});
    for (const int head_dim : odd ? std::array{128, 130} : std::array{256, 66}) {
      RunAttention(recorder, {.shape = shape(1, head_dim, 32),
                              .group = 2,
                              .stored = 508,
                              .spec = {.scale = 0.2F, .window = 20},
                              .chunk = 5,
                              .steps = true});
    }
    if (!FullRun()) return;
    for (const int head_dim : {64, 128, 256}) {
      RunAttention(recorder, {shape(2, head_dim, 16), 3, 1520, {.scale = 0.3F}, true});
    }
  });
}

TEST_P(MmaCaches, RoundAndSaturateAsTheRecipeDoes) {
  ExpectTheRecipesBits([&](Recorder& recorder) {
    constexpr std::array kScales{0.0F, 1e-41F, 1e-31F, 1e-6F, 1e-2F, 500.0F, 1e5F, 3e38F, 1.0F};
    for (const auto part : {&LoneSequence::q, &LoneSequence::k, &LoneSequence::v}) {
      const LoneSequence sequence(recorder, dtype_, Count(kScales) + 4, 1, 40);
      std::vector<float> values = recorder.RandomValues(Count(kScales) * 40);
      for (int i = 0; i < Count(values); ++i) values[i] *= kScales[i / 40];
      recorder.ops().Upload(values, (sequence.*part).Rows(0, Count(kScales)));
      sequence.Set(sequence.*part, Count(kScales), 3, math::kInfinity);
      sequence.Set(sequence.*part, Count(kScales) + 2, 39, std::nanf(""));
      sequence.Attend(0, sequence.q.rows, {.window = 2});
      recorder.Record("extreme numbers", sequence.out);
    }
  });
}

INSTANTIATE_TEST_SUITE_P(Kernels, MmaCaches,
                         testing::Combine(testing::Values(Arithmetic::kAmpere, Arithmetic::kHopper),
                                          testing::Values(DType::kFloat16, DType::kBFloat16,
                                                          DType::kFloat8E4M3, DType::kFloat8E5M2)),
                         [](const auto& each) {
                           return std::string(NameOf(std::get<0>(each.param))) + "_" +
                                  NameOf(std::get<1>(each.param));
                         });

// With no room for records, one block walks through all segments. With room and several long
// sequences, a block takes more than one.
TEST_F(MmaAttention, HasTheRecipesBitsHoweverSegmentsAreShared) {
  for (const std::int64_t wave_bytes : {1, 1 << 20}) {
    ExpectTheRecipesBits(
        [](Recorder& recorder) {
          RunAttention(recorder, {{1, 4, 6, 16}, 1, 1020, {.scale = 2}, true, /*chunk=*/6});
        },
        wave_bytes);
  }
}

TEST_F(MmaAttention, KeepsThePortableRecipeForACacheOfFloat32) {
  const auto work = [](Recorder& recorder) {
    RunAttention(recorder, {.shape = {1, 1, 8, 16, DType::kFloat32}, .stored = 100, .steps = true});
  };
  ExpectTheRecipesBits(work);
  EXPECT_EQ(self_check::FirstDifference(*OpenGpu(), *cpu::CreateCpuOps({}), work), std::nullopt);
}

TEST_F(MmaAttention, ANanReachesOnlyTheRowsThatSeeIt) {
  constexpr int kDims = 6;
  constexpr int kFirst = 505;
  constexpr int kRows = 16;
  constexpr int kSpoiled = 513;
  const AttentionSpec spec{.window = 4};
  for (const DType dtype : {DType::kBFloat16, DType::kFloat8E4M3}) {
    for (const auto part : {&LoneSequence::k, &LoneSequence::v}) {
      const auto gpu = OpenGpu();
      Recorder recorder(*gpu);
      LoneSequence sequence(recorder, dtype, kFirst + kRows, 1, kDims);
      sequence.Store(kFirst);
      std::fill_n(sequence.blocks.begin(), (kFirst - 3) / 16, BlockId{-1});
      std::vector<float> alone;
      for (int row = kFirst; row < kFirst + kRows; row += 2) {
        for (const float result : sequence.Attend(row, 2, spec)) alone.push_back(result);
      }
      sequence.Set(sequence.*part, kSpoiled, 5, std::nanf(""));
      const std::vector<float> together = sequence.Attend(kFirst, kRows, spec);
      for (int i = 0; i < kRows * kDims; ++i) {
        const int age = kFirst + i / kDims - kSpoiled;
        if (age >= 0 && age < spec.window) {
          EXPECT_TRUE(std::isnan(together[i])) << i;
        } else {
          EXPECT_EQ(together[i], alone[i]) << i;
        }
      }
    }
  }
}

TEST_F(MmaAttention, APlanServesLayersOfOtherWindowsAndOutlivesAWait) {
  ExpectTheRecipesBits([](Recorder& recorder) {
    for (const DType dtype : {DType::kBFloat16, DType::kFloat32}) {
      const LoneSequence s(recorder, dtype, 40, 1, 4);
      s.Store(37, {.layer = 0});
      s.Store(37, {.layer = 1});
      const std::array spans{SequenceSpan{3, 37, s.blocks}};
      const auto plan = s.cache->Plan(spans);
      const auto attend = [&](const AttentionSpec& spec, int row) {
        s.ops.Attention(s.q.Rows(37, 3), s.k.Rows(37, 3), s.v.Rows(37, 3), *plan, spec,
                        s.out.Rows(row, 3));
      };
      attend({.layer = 0, .window = 2}, 0);
      attend({.layer = 1}, 3);
      attend({.layer = 0}, 6);
      recorder.Record("three layers", s.out);
      s.Store(30, {.layer = 0});  // This stages other values where the plan's were.
      attend({.layer = 1}, 9);
      recorder.Record("a layer after a wait", s.out);
    }
  });
}

TEST(OnlineSoftmax, Exp2IsWithinItsBound) {
  EXPECT_EQ(online_softmax::Exp2(0), 1);
  EXPECT_EQ(online_softmax::Exp2(-math::kInfinity), 0);
  EXPECT_TRUE(std::isnan(online_softmax::Exp2(std::nanf(""))));
  for (int i = 0; i <= 60000; ++i) {
    const float x = static_cast<float>(-i) / 1000;
    ASSERT_NEAR(online_softmax::Exp2(x) / std::exp2(double{x}), 1, 4e-6) << x;
  }
}

// The inputs are multiples of 1/4, which every type holds. So the error is that of rounding each
// weight, and a little for the exponential and the sums.
TEST_P(MmaCaches, HaveARecipeThatIsSoftmaxAttentionWithinRounding) {
  constexpr int kDims = 10;
  constexpr int kFirst = 1020;
  constexpr int kLength = kFirst + 8;
  const auto ops = OpenRecipes();
  Recorder recorder(*ops);
  const LoneSequence sequence(recorder, dtype_, kLength, 2, kDims);
  const auto coarsen = [&](Matrix x) {
    std::vector<float> values = sequence.Read(x);
    for (float& value : values) value = std::round(4 * value) / 4;
    ops->Upload(values, x);
    return values;
  };
  const std::vector q = coarsen(sequence.q);
  const std::vector k = coarsen(sequence.k);
  const std::vector v = coarsen(sequence.v);
  const Vector sinks = recorder.RandomVector(2);
  const double rounding = (dtype_ == DType::kBFloat16 ? 0x1p-8 : 0x1p-11) + 4e-5;
  sequence.Store(kFirst);

  for (const AttentionSpec& spec :
       {AttentionSpec{.scale = 1.5F}, AttentionSpec{.scale = 0.3F, .window = 3, .sinks = &sinks},
        AttentionSpec{.first_position = kFirst - 2, .causal = false}}) {
    const std::vector<float> out = sequence.Attend(kFirst, kLength - kFirst, spec);
    for (int query = 2 * kFirst; query < 2 * kLength; ++query) {
      const int next = query / 2 + 1;
      double total = spec.sinks != nullptr ? std::exp(double{sinks.data.get()[query % 2]}) : 0;
      std::array<double, kDims> sums{};
      std::array<double, kDims> magnitudes{};
      for (int key = std::max(next - spec.window.value_or(next), spec.first_position);
           key < (spec.causal ? next : kLength); ++key) {
        double dot = 0;
        for (int i = 0; i < kDims; ++i) dot += q[query * kDims + i] * k[key * kDims + i];
        const double weight = std::exp(dot * spec.scale);
        total += weight;
        for (int i = 0; i < kDims; ++i) {
          sums[i] += weight * v[key * kDims + i];
          magnitudes[i] += weight * std::abs(v[key * kDims + i]);
        }
      }
      for (int i = 0; i < kDims; ++i) {
        EXPECT_NEAR(out[(query - 2 * kFirst) * kDims + i], sums[i] / total,
                    rounding * magnitudes[i] / total);
      }
    }
  }
}

}  // namespace
}  // namespace lockstep::test
