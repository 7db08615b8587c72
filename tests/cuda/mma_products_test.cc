// The products of `ampere` and `hopper`: their kernels against their recipes, bit for bit, and the
// recipes against float64.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <random>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/cards.h"
#include "cuda/storages.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/self_check/cases.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using self_check::Recorder;
using self_check::Storage;

class MmaProducts : public testing::TestWithParam<std::tuple<Arithmetic, DType>> {
 protected:
  void SetUp() override {
    if (cards_.count() == 0) GTEST_SKIP() << "This GPU has another arithmetic.";
  }

  std::unique_ptr<cuda::CudaOps> OpenGpu(cuda::CudaOptions options = {.self_check = false}) const {
    options.dtype = dtype_;
    options.arithmetic = arithmetic_;
    return cuda::CreateCudaOps(options);
  }

  std::unique_ptr<Ops> OpenRecipes() const {
    return cpu::CreateCpuOps({.dtype = dtype_, .arithmetic = arithmetic_});
  }

  void ExpectTheRecipesBits(const std::function<void(Recorder&)>& work,
                            std::int64_t wave_bytes = cuda::CudaOptions{}.wave_bytes) const {
    const auto gpu = OpenGpu({.wave_bytes = wave_bytes, .self_check = false});
    EXPECT_EQ(FirstDifference(*gpu, *OpenRecipes(), work), std::nullopt);
  }

  // The arithmetic changes only the instruction, so a quick run gives each half of the storages.
  std::vector<std::pair<std::string, Storage>> Storages() const {
    std::vector<std::pair<std::string, Storage>> all = AllStorages();
    all.emplace_back(
        "int4_float_scales",
        Storage{.encoding = Encoding{CodeType::kInt4, ScaleType::kFloat32, 32, 1, true}});
    if (FullRun()) return all;
    std::vector<std::pair<std::string, Storage>> half;
    for (int i = arithmetic_ == Arithmetic::kAmpere ? 0 : 1; i < Count(all); i += 2) {
      half.push_back(all[i]);
    }
    return half;
  }

  Arithmetic arithmetic_ = std::get<0>(GetParam());
  DType dtype_ = std::get<1>(GetParam());
  Cards cards_{arithmetic_, 1};
};

void RecordProduct(Recorder& recorder, const Weight& weight, Matrix x) {
  const Matrix out = recorder.Random(x.rows, weight.outputs());
  recorder.ops().Linear(x, std::array{Projection{.weight = &weight, .out = out}});
  recorder.Record("a product", out);
}

void RecordAllEmbeddings(Recorder& recorder, const Weight& table) {
  std::vector<TokenId> tokens(table.outputs());
  for (int i = 0; i < Count(tokens); ++i) tokens[i] = TokenId{i};
  const Matrix out = recorder.Random(table.outputs(), table.inputs());
  recorder.ops().Embed(table, tokens, out);
  recorder.Record("all embeddings", out);
}

TEST_P(MmaProducts, HaveTheRecipesBitsOnRaggedShapes) {
  for (const auto& [name, storage] : Storages()) {
    SCOPED_TRACE(name);
    ExpectTheRecipesBits([&](Recorder& recorder) {
      RunProducts(recorder, storage, 1, 1, std::array{1});
      RunProducts(recorder, storage, 37, 77, std::array{8, 9});
      // The inputs go round each shape's ring of stages, for the last only in a full run.
      RunOperandProducts(recorder, storage, 5, 1350, std::array{1});
      RunOperandProducts(recorder, storage, 5, 590, std::array{11});
      RunOperandProducts(recorder, storage, 5, FullRun() ? 333 : 70, std::array{66});
    });
  }
}

TEST_P(MmaProducts, CoverSeveralBlocksOfRowsAndOutputs) {
  ExpectTheRecipesBits([&](Recorder& recorder) {
    RunOperandProducts(recorder, {}, 133, 20, std::array{7, 35, 131});
    RunProducts(recorder, StorageNamed("int4_by_16"), 133, 270, std::array{3});
    RunOperandProducts(recorder, {}, 3, 270, std::array{65});
    // More panels than a band has.
    if (FullRun()) RunOperandProducts(recorder, {}, 3, 8, std::array{2100});
  });
}

TEST_P(MmaProducts, HaveTheRecipesBitsForExtremeActivations) {
  constexpr int kCols = 70;
  constexpr std::array kScales{0.0F, 1e-41F, 1e-31F, 1e-6F, 1e5F, 3e38F, 1.0F, 1.0F, 1.0F};
  for (const auto& [name, storage] : Storages()) {
    SCOPED_TRACE(name);
    ExpectTheRecipesBits([&](Recorder& recorder) {
      std::vector<float> values = recorder.RandomValues(Count(kScales) * kCols);
      for (int i = 0; i < Count(values); ++i) values[i] *= kScales[i / kCols];
      for (int i = 0; i < kCols; ++i) values[6 * kCols + i] *= std::ldexp(1.0F, i % 30 - 15);
      values[7 * kCols + 3] = std::numeric_limits<float>::infinity();
      values[8 * kCols + 69] = std::nanf("");
      const Matrix x = recorder.Random(Count(kScales), kCols);
      recorder.ops().Upload(values, x);
      RecordProduct(recorder, *RandomWeight(recorder, storage, 9, kCols), x);
    });
  }
}

// Scales are any bits at all: denormal, huge, negative and not finite. Each row of the input picks
// one weight of every output.
TEST_P(MmaProducts, DecodeEveryKindOfCodeWithEveryKindOfScale) {
  constexpr int kOutputs = 64;
  constexpr int kInputs = 8;
  std::mt19937 random(1);
  std::vector<std::byte> bytes(2 * kOutputs * kInputs);
  std::ranges::generate(bytes, [&] { return static_cast<std::byte>(random()); });
  const std::array<std::uint16_t, 8> corners{0x0001, 0x03FF, 0x7BFF, 0x7C00,
                                             0x7F80, 0,      0x7F7F, 0xFF00};
  std::byte* const scales = &bytes[kOutputs * kInputs];
  std::memcpy(scales, corners.data(), sizeof corners);
  std::vector<float> picks(kInputs * kInputs);
  for (int i = 0; i < kInputs; ++i) picks[i * kInputs + i] = 1;

  for (const CodeType code : {CodeType::kInt4, CodeType::kInt8, CodeType::kE2M1, CodeType::kE4M3}) {
    std::vector<std::uint8_t> zero_points(kOutputs);
    std::ranges::generate(zero_points,
                          [&] { return random() % (code == CodeType::kInt4 ? 16 : 256); });
    for (int scale = 0; scale <= ToIndex(ScaleType::kE8M0); ++scale) {
      SCOPED_TRACE(testing::Message() << "codes " << ToIndex(code) << ", scales " << scale);
      const Encoding encoding{.code_type = code,
                              .scale_type = ScaleType{scale},
                              .group_inputs = 32,
                              .has_zero_points = code <= CodeType::kInt8,
                              .scales = scales,
                              .zero_points = zero_points.data()};
      ExpectTheRecipesBits([&](Recorder& recorder) {
        const auto weight = recorder.ops().CreateWeight(
            {bytes.data(), DType::kFloat32, kOutputs, kInputs, encoding}, Quantization::kNone);
        const Matrix x = recorder.Random(kInputs, kInputs);
        recorder.ops().Upload(picks, x);
        RecordProduct(recorder, *weight, x);
        RecordAllEmbeddings(recorder, *weight);
      });
    }
  }
}

// NaNs also follow every row of the input, and its last row.
TEST_P(MmaProducts, KeepANanInItsOwnRow) {
  const auto gpu = OpenGpu();
  for (const int rows : {3, 19, 67}) {
    Recorder recorder(*gpu, dtype_);
    const auto weight = RandomWeight(recorder, StorageNamed("int4"), 7, 21);
    const Matrix whole = recorder.RandomOperand(rows + 1, 24);
    const Matrix x = whole.Rows(0, rows).Cols(0, 21);
    RecordProduct(recorder, *weight, x);
    for (const Matrix part : {whole.Rows(1, 1), whole.Rows(rows, 1), whole.Cols(21, 3)}) {
      gpu->Upload(std::vector(part.rows * part.cols, std::nanf("")), part);
    }
    RecordProduct(recorder, *weight, x);
    const std::vector<float>& before = recorder.outcomes()[0].values;
    const std::vector<float>& after = recorder.outcomes()[1].values;
    for (int i = 0; i < Count(after); ++i) {
      EXPECT_TRUE(i / 7 == 1 ? std::isnan(after[i]) : after[i] == before[i]) << rows << ": " << i;
    }
  }
}

TEST_P(MmaProducts, OfAllFormatsShareACallInWaves) {
  ExpectTheRecipesBits(
      [](Recorder& recorder) {
        std::vector<std::unique_ptr<Weight>> weights;
        for (const auto& [name, storage] : AllStorages()) {
          weights.push_back(RandomWeight(recorder, storage, 6, 40));
          if (weights.size() < 6) weights.push_back(RandomWeight(recorder, {}, 6, 40));
        }
        const Matrix x = recorder.Random(7, 40);
        const Matrix out = recorder.Random(7, 6 * Count(weights));
        std::vector<Projection> projections(weights.size());
        for (int i = 0; i < Count(weights); ++i) {
          projections[i] = {.weight = weights[i].get(), .out = out.Cols(6 * i, 6)};
        }
        recorder.ops().Linear(x, projections);
        recorder.Record("products", out);
        const Matrix gated = recorder.RandomOperand(7, 6);
        recorder.ops().GatedLinear(x, kSwiGlu, {.weight = weights[0].get(), .out = gated},
                                   projections.back());
        recorder.RecordOperand("a gated unit of two formats", gated);
      },
      /*wave_bytes=*/400);
}

TEST_P(MmaProducts, ThatShareAnOrderOfInputsHaveTheRecipesBits) {
  ExpectTheRecipesBits([](Recorder& recorder) {
    // Two new recorders draw the same weight, and so the same order.
    const auto draw = [&] {
      Recorder fresh(recorder.ops());
      return RandomWeight(fresh, StorageNamed("int4_ordered"), 20, 140);
    };
    const std::array weights{draw(), draw()};
    const Matrix out = recorder.RandomOperand(3, 20);
    recorder.ops().GatedLinear(recorder.RandomOperand(3, 140), kSwiGlu,
                               {.weight = weights[0].get(), .out = out},
                               {.weight = weights[1].get(), .out = recorder.Random(3, 20)});
    recorder.RecordOperand("a gated unit", out);
  });
}

TEST_P(MmaProducts, OfExpertsHaveTheRecipesBits) {
  std::vector<Storage> all;
  for (const auto& [name, storage] : AllStorages()) all.push_back(storage);
  const std::array mxfp4{StorageNamed("mxfp4")};
  const std::array ordered{StorageNamed("int4_ordered")};
  const std::array bfloat16{StorageNamed("bfloat16")};
  ExpectTheRecipesBits([&](Recorder& recorder) {
    RunMixture(recorder, {.storages = mxfp4, .shared = false, .clamped = true, .operand = true},
               std::array{1, 7, 40});
    RunMixture(recorder, {.storages = bfloat16, .experts = 2, .top_k = 2, .hidden = 9, .width = 5},
               std::array{131});
    RunMixture(recorder, {.storages = all, .width_step = 11, .operand = true}, std::array{3});
    RunMixture(recorder, {.storages = ordered, .width_step = 3}, std::array{2});
    RunMixture(recorder, {.storages = bfloat16, .operand = true, .gated = false}, std::array{3});
    RunMixture(recorder, {.storages = ordered, .experts = 4, .sigmoid_groups = 2, .gated = false},
               std::array{2});
  });
  ExpectTheRecipesBits(
      [&](Recorder& recorder) { RunMixture(recorder, {.storages = bfloat16}, std::array{5}); },
      /*wave_bytes=*/3000);
}

TEST_P(MmaProducts, RowOperationsWriteOperands) {
  ExpectTheRecipesBits([](Recorder& recorder) {
    RunOperandRows(recorder, 1, 1);
    RunOperandRows(recorder, 5, 300);
  });
}

TEST_P(MmaProducts, PassTheSelfCheckAndKeepCodesAtTheirWidth) {
  const auto gpu = OpenGpu({.self_check = true});
  const std::vector<float> values(32 * 512, 0.5F);
  const HostMatrix source{reinterpret_cast<const std::byte*>(values.data()), DType::kFloat32, 32,
                          512};
  const auto weight = gpu->CreateWeight(source, Quantization::kInt4);
  EXPECT_EQ(weight->bytes(), 32 * 512 / 2 + 32 * 512 / 32 * 2);
  EXPECT_EQ(gpu->WeightBytes(source, Quantization::kInt4), weight->bytes());
  EXPECT_EQ(gpu->WeightBytes(source, Quantization::kNone), 32 * 512 * 2);
}

// The portable arithmetic's embeddings are the weights before they are rounded to 16 bits.
TEST_P(MmaProducts, RecipesAreWithinRoundingOfFloat64) {
  constexpr int kOutputs = 9;
  constexpr int kInputs = 300;
  constexpr int kRows = 3;
  const auto recipes = OpenRecipes();
  const auto portable = cpu::CreateCpuOps({.dtype = DType::kFloat32});
  const double unit = dtype_ == DType::kFloat16 ? 0x1p-11 : 0x1p-8;
  for (const auto& [name, storage] : AllStorages()) {
    SCOPED_TRACE(name);
    // Here those codes have no Hadamard transform, so only the weights before them are common.
    const bool requantized = storage.quantization == Quantization::kInt8;
    Recorder exact(*portable);
    RecordAllEmbeddings(exact, *RandomWeight(exact, requantized ? Storage{storage.dtype} : storage,
                                             kOutputs, kInputs));
    Recorder tested(*recipes, dtype_);
    const auto weight = RandomWeight(tested, storage, kOutputs, kInputs);
    RecordAllEmbeddings(tested, *weight);
    const Matrix input = tested.RandomOperand(kRows, kInputs);
    tested.Record("the input", input);
    RecordProduct(tested, *weight, input);

    const std::vector<float>& unrounded = exact.outcomes()[0].values;
    const std::vector<float>& w = tested.outcomes()[0].values;
    const std::vector<float>& x = tested.outcomes()[1].values;
    const double slack = requantized ? 0.51 / 127 : 0x1p-25;  // Half of a code, or of a denormal.
    for (int i = 0; i < Count(w); ++i) {
      ASSERT_NEAR(w[i], unrounded[i], unit * std::abs(unrounded[i]) + slack) << i;
    }
    for (int i = 0; i < kRows * kOutputs; ++i) {
      double sum = 0;
      double magnitude = 0;
      for (int k = 0; k < kInputs; ++k) {
        const double product =
            double{x[i / kOutputs * kInputs + k]} * w[i % kOutputs * kInputs + k];
        sum += product;
        magnitude += std::abs(product);
      }
      // Each product, and the sum of each block, loses less than a float32's last bit of this.
      EXPECT_NEAR(tested.outcomes()[2].values[i], sum, kInputs * 0x1p-23 * magnitude) << i;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Kernels, MmaProducts,
                         testing::Combine(testing::Values(Arithmetic::kAmpere, Arithmetic::kHopper),
                                          testing::Values(DType::kBFloat16, DType::kFloat16)),
                         [](const auto& each) {
                           return std::string(NameOf(std::get<0>(each.param))) + "_" +
                                  NameOf(std::get<1>(each.param));
                         });

}  // namespace
}  // namespace lockstep::test
