#include <algorithm>
#include <cfenv>
#include <cmath>
#include <numbers>
#include <numeric>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "harness.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cpu/self_check.h"
#include "reference.h"

namespace lockstep::test {
namespace {

using enum DType;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

constexpr DType kCacheTypes[] = {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2};

TEST(RmsNorm, NormalisesEachRunByItself) {
  for (const int size : {1, 7, 16, 24, 129, 1024}) {
    const int cols = 3 * size;
    const std::vector<float> x = RandomNormal(11 * cols, 1, 0.01F);
    const std::vector<float> gains = RandomNormal(size, 2);
    std::vector<double> expected;
    for (auto run = x.begin(); run != x.end(); run += size) {
      const double rms = std::sqrt(std::inner_product(run, run + size, run, 0.0) / size + 1e-5);
      for (int i = 0; i < size; ++i) expected.push_back(run[i] / rms * gains[i]);
    }
    const std::vector<float> actual = Unanimous([&](Ops& ops) {
      const Vector gain = ToVector(ops, gains);
      std::vector<float> out = x;
      ops.RmsNorm(View(out, cols), gain, 1e-5F, View(out, cols));
      return out;
    });
    EXPECT_LT(WorstError(actual, expected), 5e-7) << size;
  }
}

TEST(RmsNorm, GroupsHaveGainsOfTheirOwn) {
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> x{3, -3, 0.5F, 0.5F, -8, 8, 2, 2};
    ops.GroupRmsNorm(View(x, 8), 2, ToVector(ops, std::vector<float>{1, 2, 3, 4}), 0, View(x, 8));
    return x;
  });
  EXPECT_LT(WorstError(actual, std::vector<double>{1, -2, 3, 4, -1, 2, 3, 4}), 5e-7);
}

TEST(SwiGlu, FollowsTheFormulaAndWritesOnlyItsColumns) {
  for (const int cols : {3, 16, 1001}) {
    std::vector<float> x = RandomNormal(13 * 2 * cols, 1, 5);
    std::ranges::copy(std::vector{-1e30F, 1e30F, -88.5F}, x.begin());
    std::vector<double> expected(x.begin(), x.end());
    for (int i = 0; i < Count(x); ++i) {
      if (i / cols % 2 == 0) expected[i] *= x[i + cols] / (1 + std::exp(-expected[i]));
    }
    const std::vector<float> actual = Unanimous([&](Ops& ops) {
      std::vector<float> out = x;
      const Matrix both = View(out, 2 * cols);
      ops.Glu(kSwiGlu, both.Cols(0, cols), both.Cols(cols, cols), both.Cols(0, cols));
      return out;
    });
    EXPECT_LT(WorstError(actual, expected), 5e-7) << cols;
  }
}

TEST(GeGlu, FollowsTheFormulaWithTanh) {
  std::vector<float> gates = RandomNormal(13 * 1001, 1, 3);
  std::ranges::copy(std::vector{-1e30F, 1e30F, -10.1F, 0.0F}, gates.begin());
  const std::vector<float> ups = RandomNormal(Count(gates), 2);
  std::vector<double> expected(ups.begin(), ups.end());
  for (int i = 0; i < Count(gates); ++i) {
    const double g = gates[i];
    expected[i] *=
        g / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (g + 0.044715 * g * g * g)));
  }
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> out = ups;
    ops.Glu(kGeGlu, View(gates, 1001), View(out, 1001), View(out, 1001));
    return out;
  });
  EXPECT_LT(WorstError(actual, expected), 5e-7);
}

TEST(SigmoidGate, FollowsTheFormula) {
  std::vector<float> gates = RandomNormal(5 * 37, 1, 5);
  std::ranges::copy(std::vector{-1e30F, 1e30F, -88.5F}, gates.begin());
  const std::vector<float> x = RandomNormal(Count(gates), 2);
  std::vector<double> expected(x.begin(), x.end());
  for (int i = 0; i < Count(x); ++i) expected[i] /= 1 + std::exp(-double{gates[i]});
  const std::vector<float> actual = Unanimous([&](Ops& ops) {
    std::vector<float> out = x;
    ops.SigmoidGate(View(gates, 37), View(out, 37), View(out, 37));
    return out;
  });
  EXPECT_LT(WorstError(actual, expected), 5e-7);
}

TEST(Map, FollowsEachFormulaWithinAFewUnitsInTheLastPlace) {
  std::vector<float> x = RandomNormal(20'001, 1, 5);
  std::ranges::copy(std::vector{-40.0F, 1e30F, 1e-20F, -3e-5F, 0.0F}, x.begin());
  using enum Elementwise::Kind;
  const std::pair<Elementwise::Kind, double (*)(double)> formulas[]{
      {kIdentity, [](double z) { return z; }},
      {kSigmoid, [](double z) { return 1 / (1 + std::exp(-z)); }},
      {kSoftplus, [](double z) { return z > 50 ? z : std::log1p(std::exp(z)); }},
      {kTanh, [](double z) { return std::tanh(z); }}};
  for (const auto& formula : formulas) {
    const std::vector<float> actual = Unanimous([&](Ops& ops) {
      std::vector<float> out = x;
      ops.Map({formula.first, 0.5F, 3}, View(out, Count(out)));
      return out;
    });
    for (int i = 0; i < Count(x); ++i) {
      const double expected = 3 * formula.second(0.5 * x[i]);
      ASSERT_NEAR(actual[i], expected, 4e-7 * std::abs(expected)) << x[i];
    }
    std::vector spoiled{std::nanf("")};
    cpu::CreateCpuOps({})->Map({formula.first}, View(spoiled, 1));
    EXPECT_TRUE(std::isnan(spoiled[0]));
  }
}

TEST(Multiply, GivesEachRunOfColumnsItsFactor) {
  const std::vector<float> actual = Unanimous([](Ops& ops) {
    std::vector<float> x{1, 2, 3, 4, 5, 6, 7, 8};
    std::vector<float> factors{2, 3, 1, -1, 0, 10, 2, 1};
    ops.Multiply(View(factors, 4), View(x, 4), View(x, 4));
    ops.Multiply(View(factors, 4).Cols(0, 2), View(x, 4), View(x, 4));
    return x;
  });
  EXPECT_THAT(actual, testing::ElementsAre(4, 12, 9, -12, 0, 0, 140, 80));
}

TEST(Convolve, WeighsEachGroupByItsRowAndStaysWithinASequence) {
  const std::vector<float> actual = Unanimous([](Ops& ops) {
    std::vector<float> x{1, 2, 3, 4, 5, 6, 7, 8, 1, 1, 1, 1};
    std::vector<float> deltas{0, 1, 9, 9, 1, 0, 10, 20, 2, 3, 9, 9};
    const Vector base = ToVector(ops, std::vector<float>{1, 2, 3, 4, 0, 1, 0, 1});
    std::vector<float> out(x.size(), 99);
    ops.Convolve(View(x, 4), std::vector{0, 1, 0}, base, View(deltas, 4), View(out, 4));
    return out;
  });
  EXPECT_THAT(actual, testing::ElementsAre(1, 4, 12, 20,                        //
                                           10 + 10, 18 + 22, 21 + 60, 32 + 84,  //
                                           3, 4, 6, 7));
}

TEST(CpuOps, ScattersColumnsAndLeavesTheOthers) {
  const std::vector<float> actual = Unanimous([](Ops& ops) {
    std::vector<float> x{1, 2, 3, 4, 5, 6};
    std::vector<float> out(8, 9);
    ops.ScatterColumns(View(x, 3).Cols(1, 2), std::vector{2, 0}, View(out, 4).Cols(1, 3));
    return out;
  });
  EXPECT_THAT(actual, testing::ElementsAre(9, 3, 9, 2, 9, 6, 9, 5));
}

TEST(CpuOps, CopiesScattersAndAddsWithinViews) {
  const std::vector<float> actual = Unanimous([](Ops& ops) {
    std::vector<float> x{1, 2, 3, 4, 5, 6};
    std::vector<float> out(12, 10);
    const Matrix from = View(x, 3).Cols(1, 2);
    const Matrix to = View(out, 4);
    ops.Copy(from, to.Rows(0, 2).Cols(0, 2));
    ops.ScatterRows(from, std::vector{2, 0}, to.Cols(2, 2));
    ops.Add(from, to.Rows(1, 2).Cols(1, 2));
    return out;
  });
  EXPECT_EQ(actual, (std::vector<float>{2, 3, 5, 6, 5, 8, 13, 10, 10, 15, 8, 3}));
}

TEST(Rope, TurnsPairsAndLeavesTheRestOfAHead) {
  const std::vector positions{0, 1, 2, 1000, 32767, 262143, 1'000'000};
  for (const auto& shape : {std::pair{8, 4}, {40, 20}, {128, 64}, {256, 32}}) {
    const int head_dim = shape.first;
    const int pairs = shape.second;
    RopeSpec rope{.magnitude = 1.25F, .growth = {head_dim == 40 ? 0.125F : 0, 1000}};
    for (int i = 0; i < pairs; ++i) rope.frequencies.push_back(std::pow(1e4F, -1.0F * i / pairs));
    const std::vector<float> x = RandomNormal(Count(positions) * 3 * head_dim, 1);
    std::vector<double> expected(x.begin(), x.end());
    for (int at = 0; at < Count(x); ++at) {
      if (at % head_dim >= pairs) continue;
      const double angle = positions[at / head_dim / 3] * rope.frequencies[at % head_dim];
      const double periods = std::floor(positions[at / head_dim / 3] / 1000.0);
      const double magnitude = 1.25 * (1 + rope.growth.rate * std::log1p(periods));
      expected[at] = magnitude * (x[at] * std::cos(angle) - x[at + pairs] * std::sin(angle));
      expected[at + pairs] =
          magnitude * (x[at + pairs] * std::cos(angle) + x[at] * std::sin(angle));
    }
    const std::vector<float> actual = Unanimous([&](Ops& ops) {
      std::vector<float> angles(positions.size() * 2 * pairs);
      std::vector<float> out = x;
      ops.RopeAngles(rope, positions, View(angles, 2 * pairs));
      ops.Rotate(View(angles, 2 * pairs), head_dim, View(out, 3 * head_dim));
      return out;
    });
    EXPECT_LT(WorstError(actual, expected), 5e-7) << head_dim;
  }
}

TEST(Attention, FollowsTheFormulaOnEveryBackend) {
  const std::vector<AttentionProblem> problems{
      {2, 1, 8, kFloat32, {270, 1, 17}}, {6, 2, 24, kBFloat16, {33, 20}, std::nullopt, true},
      {1, 1, 70, kFloat16, {140}, 20},   {5, 1, 2, kFloat8E4M3, {135}, 3, true},
      {2, 2, 32, kFloat8E5M2, {40}},     {4, 1, 256, kBFloat16, {18}},
      {50, 1, 16, kFloat16, {5}, 1},
  };
  for (const AttentionProblem& shape : problems) {
    const AttentionProblem problem = WithRandomInputs(shape);
    const std::vector<float> actual = Unanimous(
        [&](Ops& ops) { return RunAttention(ops, problem, {.chunks = {1, 2, 29, 3, 4, 5}}); });
    EXPECT_LT(WorstError(actual, ReferenceAttention(problem)), 1e-5) << problem.head_dim;
  }
}

TEST(Attention, DoesNotDependOnChunksBlocksBatchOrThreads) {
  const std::vector<AttentionPlan> plans{
      {.block_size = 48},
      {.chunks = {1}},
      {.block_size = 256, .chunks = {127, 2, 16, 1}},
      {.block_size = 32, .chunks = {6, 1, 50}, .batched = false},
  };
  for (const AttentionProblem& shape :
       std::vector<AttentionProblem>{{9, 3, 64, kBFloat16, {300, 129, 16}},
                                     {2, 1, 24, kFloat8E4M3, {700, 40}, 200, true},
                                     {4, 2, 16, kFloat32, {290}, 16}}) {
    const AttentionProblem problem = WithRandomInputs(shape);
    const auto plain = RunAttention(*FastestOps(1), problem, {.chunks = {1}, .batched = false});
    ASSERT_LT(WorstError(plain, ReferenceAttention(problem)), 1e-5);
    const auto ops = FastestOps(3);
    for (int i = 0; i < Count(plans); ++i) {
      EXPECT_TRUE(SameBits(RunAttention(*ops, problem, plans[i]), plain))
          << "head_dim " << problem.head_dim << ", plan " << i;
    }
  }
}

TEST(Attention, ReadsNothingBeforeTheFirstPosition) {
  for (const int first : {1, 16, 130}) {
    for (const std::optional<int> window : {std::optional<int>(), {9}}) {
      AttentionProblem problem = WithRandomInputs({2, 1, 8, kFloat32, {135, 1}, window});
      problem.first_position = first;
      const std::vector<float> actual = RunAttention(*FastestOps(3), problem, {.chunks = {7, 1}});
      EXPECT_LT(WorstError(actual, ReferenceAttention(problem)), 1e-5) << first;
    }
  }
}

TEST(Attention, ABlockSeesAllOfItselfAndAContextThatWasOnlyStored) {
  for (const int context : {0, 120}) {
    for (const std::optional<int> window : {std::optional<int>(), {20}}) {
      AttentionProblem problem =
          WithRandomInputs({4, 1, 8, kBFloat16, {context + 16, context + 3}, window});
      problem.causal = false;
      problem.context = context;
      const auto actual = Unanimous([&](Ops& ops) { return RunAttention(ops, problem, {}); });
      EXPECT_LT(WorstError(actual, ReferenceAttention(problem)), 1e-5) << context;
    }
  }
}

TEST(Attention, ANanReachesExactlyTheRowsThatSeeIt) {
  constexpr int kHeadDim = 8;
  for (const DType dtype : kCacheTypes) {
    for (const auto operand : {&AttentionProblem::k, &AttentionProblem::v}) {
      AttentionProblem problem = WithRandomInputs({1, 1, kHeadDim, dtype, {140, 9}, 7});
      (problem.*operand)[125 * kHeadDim] = std::nanf("");
      const std::vector<float> out =
          Unanimous([&](Ops& ops) { return RunAttention(ops, problem, {}); });
      for (int row = 0; row < 149; ++row) {
        EXPECT_EQ(std::isnan(out[row * kHeadDim]), row >= 125 && row < 132)
            << NameOf(dtype) << ", row " << row;
      }
    }
  }
}

// With a window of one, a row's output is its own value as the cache keeps it.
TEST(Attention, TheCacheKeepsEveryValueOfItsTypeAndSaturates) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
    const std::vector<double>& values = ValuesOf(dtype);
    const int rows = CeilDiv(Count(values) + 2, 256);
    AttentionProblem problem = WithRandomInputs({1, 1, 256, dtype, {rows}, 1});
    for (int i = 0; i < Count(values); ++i) problem.v[i] = (i % 2 == 0 ? 1 : -1) * values[i];
    problem.v[values.size()] = 3.4e38F;
    problem.v[values.size() + 1] = -3.4e38F;
    const std::vector<float> out =
        Unanimous([&](Ops& ops) { return RunAttention(ops, problem, {.chunks = {1}}); });
    EXPECT_EQ(WorstError(out, ReferenceAttention(problem)), 0) << NameOf(dtype);
  }
}

TEST(CpuOps, IgnoresTheCallersRoundingMode) {
  const auto ops = FastestOps(1);
  const auto compute = [&](int mode) {
    std::vector<float> x = RandomNormal(64, 1);
    std::vector<float> angles(64);
    const RopeSpec rope{RandomNormal(16, 2)};
    const auto cache = ops->CreateKvCache({1, 1, 32}, 1);
    const BlockId block{};
    const SequenceSpan sequence{2, 0, {&block, 1}};
    const Matrix rows = View(x, 32);
    std::fesetround(mode);
    ops->RopeAngles(rope, std::vector{5, 6}, View(angles, 32));
    ops->Rotate(View(angles, 32), 32, rows);
    ops->Glu(kSwiGlu, rows, rows, rows);
    ops->Attention(rows, rows, rows, *cache->Plan({&sequence, 1}), {}, View(angles, 32));
    std::fesetround(FE_TONEAREST);
    return angles;
  };
  EXPECT_TRUE(SameBits(compute(FE_UPWARD), compute(FE_TONEAREST)));
}

TEST(SelfCheck, PassesOnEveryInstructionSet) {
  for (const cpu::Isa isa : cpu::SupportedIsas()) {
    for (const DType dtype : {kFloat32, kBFloat16}) {
      EXPECT_EQ(cpu::CreateCpuOps({2, isa, dtype})->Description(),
                fmt::format("cpu ({}, 2 threads)", NameOf(isa)));
    }
  }
}

TEST(SelfCheck, CatchesAFaultInEachKernel) {
  const auto scalar = cpu::CreateCpuOps({});
  const auto expect_caught = [&](const char* operation, const auto& spoil) {
    cpu::VectorKernels faulty = cpu::kScalarVectorKernels;
    spoil(faulty);
    EXPECT_THAT([&] { cpu::RequireSameBits(*cpu::CreateCpuOps({}, faulty), *scalar); },
                ThrowsMessage<ConfigError>(HasSubstr(operation)));
  };
  const auto nothing = [](auto...) {};
  expect_caught("RMS", [&](auto& kernels) { kernels.rows.rms_norm = nothing; });
  expect_caught("SwiGLU", [&](auto& kernels) { kernels.rows.swiglu = nothing; });
  expect_caught("GeGLU", [&](auto& kernels) { kernels.rows.geglu = nothing; });
  expect_caught("sigmoid", [&](auto& kernels) { kernels.rows.sigmoid_gate = nothing; });
  expect_caught("clamped", [&](auto& kernels) { kernels.rows.clamped_swiglu = nothing; });
  expect_caught("addition", [&](auto& kernels) { kernels.rows.add_scaled = nothing; });
  expect_caught("rotary", [&](auto& kernels) { kernels.rows.rotate = nothing; });
  expect_caught("layer norm", [&](auto& kernels) { kernels.rows.layer_norm = nothing; });
  expect_caught("choice", [&](auto& kernels) { kernels.attention.stage = nothing; });
  expect_caught("choice", [&](auto& kernels) { kernels.attention.score_index = nothing; });
  expect_caught("attention", [&](auto& kernels) { kernels.attention.merge = nothing; });
  expect_caught("DeltaNet", [&](auto& kernels) { kernels.recurrence.convolve = nothing; });
  expect_caught("DeltaNet", [&](auto& kernels) { kernels.recurrence.normalize = nothing; });
  expect_caught("DeltaNet", [&](auto& kernels) { kernels.recurrence.advance = nothing; });
  expect_caught("scan", [&](auto& kernels) { kernels.recurrence.scan = nothing; });
  expect_caught("experts",
                [](auto& kernels) { kernels.sampling.sum_exp = [](auto...) { return 1.0; }; });
  expect_caught("sampling",
                [](auto& kernels) { kernels.sampling.draw = [](auto...) { return 0; }; });
  expect_caught("sampling", [](auto& kernels) {
    kernels.sampling.weigh = [](auto... arguments) {
      return cpu::kScalarVectorKernels.sampling.weigh(arguments...) / 2;
    };
  });
}

TEST(SelfCheck, NamesTheOperationInWhichOneBitDiffers) {
  cpu::VectorKernels faulty = cpu::kScalarVectorKernels;
  faulty.attention.finish = [](const cpu::HeadVector& total, int head_dim, float* out) {
    cpu::kScalarVectorKernels.attention.finish(total, head_dim, out);
    out[head_dim - 1] = std::nextafter(out[head_dim - 1], 0.0F);
  };
  const auto scalar = cpu::CreateCpuOps({});
  EXPECT_THAT([&] { cpu::RequireSameBits(*cpu::CreateCpuOps({}, faulty), *scalar); },
              ThrowsMessage<ConfigError>(AllOf(HasSubstr("attention"), HasSubstr("LOCKSTEP_ISA"))));
  EXPECT_THAT([&] { cpu::RequireSameBits(*cpu::CreateCpuOps({.dtype = kFloat32}), *scalar); },
              ThrowsMessage<ConfigError>(HasSubstr("matrix product")));
}

}  // namespace
}  // namespace lockstep::test
