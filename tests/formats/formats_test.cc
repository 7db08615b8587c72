// Quantised checkpoints, which tools/reference/formats.py packed with each format's own library.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/weight_loader.h"
#include "formats/checkpoint.h"
#include "models/harness.h"
#include "models/model.h"
#include "models/registry.h"
#include "ops/cpu/cpu_ops.h"

namespace lockstep::test {
namespace {

using testing::HasSubstr;

const std::string kDown = "model.layers.0.mlp.down_proj";

const std::vector<std::string> kDenseCases{"gptq4",
                                           "gptq4_v2_act_order",
                                           "gptq8",
                                           "gptq8_v2_rows",
                                           "awq",
                                           "fp8_blocks",
                                           "modelopt_fp8",
                                           "modelopt_nvfp4",
                                           "compressed_fp8",
                                           "compressed_packed",
                                           "compressed_act_order",
                                           "compressed_int8",
                                           "compressed_fp4"};
const std::vector<std::string> kExpertCases{
    "nemotron_h_modelopt", "qwen3_moe_mixed",   "qwen3_next_compressed", "qwen3_5_moe_modelopt",
    "gpt_oss_mxfp4",       "qwen3_moe_fused",   "gpt_oss_modelopt",      "minimax_m2_fp8_nvfp4",
    "laguna_compressed",   "minicpm5_moe_gptq", "gemma4_moe_nvfp4"};

std::string CaseName(const testing::TestParamInfo<std::string>& info) { return info.param; }

std::unique_ptr<Ops> DefaultOps() { return cpu::CreateCpuOps({.isa = cpu::ChooseIsa()}); }

std::vector<float> Multiply(TensorSource& source, const std::string& module, std::vector<float> x,
                            int rows, int outputs) {
  const auto ops = DefaultOps();
  const int inputs = Count(x) / rows;
  const auto weight = DeviceLoader(*ops, source, Quantization::kNone)
                          .LoadMatrix(module, outputs, inputs, WeightRole::kLayer);
  std::vector<float> y(std::size_t{1} * rows * outputs);
  const Projection projection{.weight = weight.get(), .out = {y.data(), rows, outputs, outputs}};
  ops->Linear({x.data(), rows, inputs, inputs}, {&projection, 1});
  return y;
}

double Norm(const std::vector<float>& values) {
  double sum = 0;
  for (const double value : values) sum += value * value;
  return std::sqrt(sum);
}

using EveryCase = testing::TestWithParam<std::string>;

TEST_P(EveryCase, AgreesWithTransformersOnTheUnpackedWeights) {
  const double error = Checkpoint(GetParam()).Error();
  fmt::print("{}: largest error {:.1e}\n", GetParam(), error);
  EXPECT_LT(error, kTolerance);
}

TEST_P(EveryCase, KeepsWeightsAtTheirStoredWidth) {
  const auto folder = Fixture("formats/" + GetParam());
  const Architecture architecture = ReadArchitecture(CheckpointFolder(folder));
  const auto source = OpenStoredTensors(folder, architecture.quantization);
  const auto ops = DefaultOps();
  SizingLoader sizer(*ops, *source, Quantization::kNone);
  BuildModel(architecture.blueprint, sizer);
  // Tiles of outputs are padded, which shows at this size. Widened weights would take far more.
  EXPECT_LT(sizer.bytes(), 1.15 * static_cast<double>(file_size(folder / "model.safetensors")));
}

TEST_P(EveryCase, NamesEachMissingOrMisshapenTensor) {
  Checkpoint checkpoint(GetParam());
  int tried = 0;
  const auto intact = checkpoint.tensors;
  const std::string down = GetParam().starts_with("minimax") ? ".w2" : "down_proj";
  for (const auto& [name, entry] : intact) {
    if (name.find(down) == std::string::npos || name.find("input_") != std::string::npos) {
      continue;
    }
    checkpoint.tensors[name].shape.insert(checkpoint.tensors[name].shape.end(), {1, 1, 1});
    EXPECT_THAT(checkpoint.Starting(), IsRefusedWith(name + " has the shape"));
    checkpoint.tensors.erase(name);
    const bool redundant = name.ends_with("weight_shape") || name.ends_with("proj.bias") ||
                           (name.ends_with(".g_idx") && !GetParam().ends_with("act_order"));
    if (redundant) {
      EXPECT_LT(checkpoint.Error(), kTolerance) << name;
    } else {
      EXPECT_THAT(
          checkpoint.Starting(),
          IsRefusedWith("lacks the tensor " + name.substr(0, name.find(down) + down.size())));
    }
    checkpoint.tensors[name] = entry;
    ++tried;
  }
  EXPECT_GE(tried, 2);
}

INSTANTIATE_TEST_SUITE_P(Dense, EveryCase, testing::ValuesIn(kDenseCases), CaseName);
INSTANTIATE_TEST_SUITE_P(Experts, EveryCase, testing::ValuesIn(kExpertCases), CaseName);

class DenseCase : public testing::TestWithParam<std::string> {
 protected:
  const std::filesystem::path folder = Fixture("formats/" + GetParam());
  const QuantizationConfig quantization = ReadArchitecture(CheckpointFolder(folder)).quantization;
  const std::unique_ptr<TensorSource> stored = OpenStoredTensors(folder, quantization);
  const std::unique_ptr<TensorSource> random = CreateRandomTensors(DType::kBFloat16, quantization);
  const Json products = ReadJsonFile(folder / "expected.json").at("products");
};

TEST_P(DenseCase, MultipliesWithinTwoPercentUnderTheDefaultType) {
  ASSERT_EQ(products.size(), 3);
  double largest = 0;
  for (const auto& [module, product] : products.get_ref<const Json::object_t&>()) {
    const int rows = product.at("rows");
    const std::vector<float> wanted = product.at("y");
    std::vector<float> y = Multiply(*stored, module, product.at("x"), rows, Count(wanted) / rows);
    std::ranges::transform(y, wanted, y.begin(), std::minus());
    EXPECT_LT(Norm(y), 0.02 * Norm(wanted)) << module;
    largest = std::max(largest, Norm(y) / Norm(wanted));
  }
  fmt::print("{}: products within {:.2f}%\n", GetParam(), 100 * largest);
}

// A fused matrix is cut into its parts, and each part among the ranks, wherever its blocks end.
TEST_P(DenseCase, GivesEachRangeOfRowsItsPartOfTheProduct) {
  const auto ops = DefaultOps();
  for (const auto& [module, product] : products.get_ref<const Json::object_t&>()) {
    const int rows = product.at("rows");
    std::vector<float> x = product.at("x");
    const int inputs = Count(x) / rows;
    const int outputs = Count(product.at("y")) / rows;
    const std::vector<float> whole = Multiply(*stored, module, x, rows, outputs);
    constexpr int kFirstPart = 5;
    constexpr IndexRange kLocal{3, 17};
    const InterleavedMatrix fused{module, inputs, 1, {kFirstPart, outputs - kFirstPart}};
    DeviceLoader loader(*ops, *stored, Quantization::kNone);
    const LinearWeights part = fused.Load(loader, {1}, WeightRole::kLayer, {kLocal});
    std::vector<float> y(std::size_t{1} * rows * kLocal.count);
    const Projection projection = part.Into({y.data(), rows, kLocal.count, kLocal.count});
    ops->Linear({x.data(), rows, inputs, inputs}, {&projection, 1});
    for (int i = 0; i < Count(y); ++i) {
      const int column = kFirstPart + kLocal.first + i % kLocal.count;
      ASSERT_EQ(y[i], whole[i / kLocal.count * outputs + column]) << module;
    }
  }
}

TEST_P(DenseCase, HasRandomWeightsInTheSameFormats) {
  const auto format = [](TensorSource& source, const std::string& module, int outputs, int inputs) {
    const HostMatrix matrix =
        source.ClaimMatrix(module, outputs, inputs, WeightRole::kLayer).outline;
    if (!matrix.encoding) return Shape{};
    return Shape{ToIndex(matrix.encoding->code_type), matrix.encoding->has_zero_points ? 1 : 0,
                 matrix.encoding->has_input_order && ScaleColumns(matrix) > 1 ? 1 : 0,
                 static_cast<int>(ScaleRows(matrix)), static_cast<int>(ScaleColumns(matrix))};
  };
  for (const auto& [module, outputs, inputs] : {std::tuple<std::string, int, int>{kDown, 64, 288},
                                                {"model.layers.0.self_attn.k_proj", 32, 64},
                                                {"model.layers.0.self_attn.o_proj", 64, 64},
                                                {"lm_head", 96, 64}}) {
    EXPECT_EQ(format(*random, module, outputs, inputs), format(*stored, module, outputs, inputs))
        << module;
  }
  EXPECT_FALSE(
      random->ClaimMatrix("model.embed_tokens", 96, 64, WeightRole::kHead).outline.encoding);
}

TEST_P(DenseCase, HasRandomWeightsThatKeepTheSizeOfActivations) {
  constexpr int kOutputs = 1000;
  for (const auto& [module, product] : products.get_ref<const Json::object_t&>()) {
    const std::vector<float> x = product.at("x");
    const std::vector<float> y = Multiply(*random, module, x, 1, kOutputs);
    EXPECT_NEAR(Norm(y) / std::sqrt(kOutputs) / (Norm(x) / std::sqrt(Count(x))), 1, 0.4) << module;
  }
}

INSTANTIATE_TEST_SUITE_P(Formats, DenseCase, testing::ValuesIn(kDenseCases), CaseName);

TEST(Gptq, MissesTheToleranceUnderTheWrongZeroConvention) {
  Checkpoint checkpoint("gptq4");
  checkpoint.config["quantization_config"]["checkpoint_format"] = "gptq_v2";
  EXPECT_GT(checkpoint.Error(), 100 * kTolerance);
}

TEST(Gptq, NoticesTheWrongZeroConventionIfSymmetric) {
  Checkpoint checkpoint("gptq8");
  checkpoint.config["quantization_config"]["checkpoint_format"] = "gptq_v2";
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("qzeros has zero points other than 128"));
}

TEST(Gptq, RefusesUnsoundGroups) {
  for (const auto& [group, message] : {std::pair{-1, "g_idx puts input 0 in group -1"},
                                       {9, "g_idx puts input 0 in group 9, but there are 9"},
                                       {8, "g_idx puts too many inputs in group 8"}}) {
    Checkpoint checkpoint("gptq4");
    std::memcpy(checkpoint.tensors.at(kDown + ".g_idx").bytes.data(), &group, sizeof group);
    EXPECT_THAT(checkpoint.Starting(), IsRefusedWith(message));
  }
}

TEST(Gptq, NeedsItsSettings) {
  Checkpoint checkpoint("gptq4");
  checkpoint.config["quantization_config"]["group_size"] = 64;
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("scales has the shape [2, 64]"));
  checkpoint.config.erase("quantization_config");
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("qweight holds packed integers"));
}

TEST(Formats, NameWhatTheyCannotUse) {
  const auto refusal = [](const char* name, const char* tensor, const auto& edit) {
    Checkpoint checkpoint(name);
    edit(checkpoint.tensors[kDown + tensor]);
    try {
      checkpoint.Starting()();
    } catch (const ConfigError& error) {
      return std::string(error.what());
    }
    return std::string();
  };
  using Entry = Checkpoint::Entry;
  EXPECT_THAT(refusal("gptq4", ".bias", [](Entry& e) { e.bytes[1] = 1; }),
              HasSubstr("no use for the tensor " + kDown + ".bias"));
  EXPECT_THAT(refusal("awq", ".pre_quant_scale", [](Entry& e) { e = {"U8", {}, "x"}; }),
              HasSubstr("no use for the tensor " + kDown + ".pre_quant_scale"));
  EXPECT_THAT(refusal("fp8_blocks", ".weight", [](Entry& e) { e.type = "F8_E5M2"; }),
              HasSubstr(kDown + ".weight has the type F8_E5M2"));
  EXPECT_THAT(refusal("awq", ".scales", [](Entry& e) { e.type = "I16"; }),
              HasSubstr(kDown + ".scales has the type I16"));
  EXPECT_THAT(refusal("compressed_packed", ".weight_shape", [](Entry& e) { ++e.bytes[0]; }),
              HasSubstr("weight_shape holds [65, 288]"));
  EXPECT_THAT(
      refusal("compressed_fp4", ".weight_global_scale", [](Entry& e) { e.bytes.assign(4, 0); }),
      HasSubstr("weight_global_scale holds 0"));
}

TEST(Experts, CountTowardsATokenByTheirShare) {
  const auto ops = DefaultOps();
  const auto source = CreateRandomTensors(DType::kBFloat16);
  SizingLoader sizer(*ops, *source, Quantization::kInt4);
  sizer.LoadMatrix("table", 64, 64, WeightRole::kTable);
  sizer.LoadMatrix("router", 32, 64, WeightRole::kRouter);
  sizer.LoadExperts("experts", {.count = 8, .active = 2, .hidden = 64, .width = 32});
  constexpr int kExpert = 3 * 64 * 32 * 9 / 16;  // 4.5 bits each.
  EXPECT_EQ(sizer.bytes(), 64 * 64 * 2 + 32 * 64 * 2 + 8 * kExpert);
  EXPECT_EQ(sizer.bytes_per_token(), 32 * 64 * 2 + 2 * kExpert);
}

}  // namespace
}  // namespace lockstep::test
