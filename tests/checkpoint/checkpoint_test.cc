#include <cstdint>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint_folder.h"
#include "checkpoint/config.h"
#include "checkpoint/generation_config.h"
#include "checkpoint/safetensors.h"
#include "checkpoint/tensor_source.h"
#include "support/environment.h"

namespace lockstep {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

auto IsRefusedWith(const std::string& text) { return ThrowsMessage<ConfigError>(HasSubstr(text)); }

TEST(Config, LooksFromTheInsideOut) {
  const Config outer(ParseJson(R"({"a": 1, "b": 2, "c": 3, "dtype": "x",
                                   "text_config": {"a": 4.0, "b": null, "torch_dtype": "y"}})"),
                     "c.json");
  const Config inner = outer.Within("text_config").Within("absent");
  EXPECT_EQ(outer.Int("a", 0, 9), 1);
  EXPECT_EQ(inner.Int("a", 0, 9), 4);
  EXPECT_EQ(inner.Int("b", 0, 9), 2);
  EXPECT_EQ(inner.FindInt("d", 0, 9), std::nullopt);
  EXPECT_EQ(inner.Spelling({"dtype", "torch_dtype"}), "torch_dtype");
  EXPECT_THAT([&] { inner.Int("a", 5, 9); },
              IsRefusedWith(R"(c.json: "text_config.a" is 4.0, but it must be an integer from 5)"));
}

TEST(Config, RefusesOtherTypes) {
  const Config config(ParseJson(R"({"half": 0.5, "list": [1, "x"]})"), "c.json");
  EXPECT_THAT([&] { config.Int("half", 0, 9); }, IsRefusedWith("an integer"));
  EXPECT_THAT([&] { config.FindFlag("half"); }, IsRefusedWith("true or false"));
  EXPECT_THAT([&] { config.Text("half"); }, IsRefusedWith("a string"));
  EXPECT_THAT([&] { config.Number("list", 0, 9); }, IsRefusedWith("a number"));
  EXPECT_THAT([&] { config.Within("list"); }, IsRefusedWith("an object"));
  EXPECT_THAT([&] { config.FindInts("list", 0, 9); }, IsRefusedWith("hold integers"));
  EXPECT_THAT([&] { config.FindTexts("list"); }, IsRefusedWith("hold strings"));
  EXPECT_THAT([] { Config(ParseJson("[]"), "c.json"); }, IsRefusedWith("must be a JSON object"));
}

TEST(Config, TakesOverrides) {
  const Config config(ParseJson(R"({"a": {"x": 1}, "b": 2, "text_config": {"c": 3, "d": 4}})"),
                      "c");
  const Config merged = config.Overridden(
      ParseJson(R"({"a": {"y": 5}, "b": null, "c": 6, "text_config": {"e": 7}})"));
  EXPECT_EQ(merged.Dump(), R"({"a":{"y":5},"b":null,"c":6,"text_config":{"c":6,"d":4,"e":7}})");
  EXPECT_THAT([&] { config.Overridden(ParseJson("[]")); }, IsRefusedWith("--hf-overrides must"));
  EXPECT_THAT([&] { config.Overridden(ParseJson(R"({"text_config": 1})")); },
              IsRefusedWith(R"(--hf-overrides: "text_config" is 1)"));
}

QuantizationConfig Quantized(const std::string& settings) {
  const Config config(ParseJson(R"({"quantization_config": {)" + settings + "}}"), "c.json");
  return QuantizationConfig::Read(config);
}

TEST(QuantizationConfig, NamesWhatIsNotSupported) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"("quant_method": "bitsandbytes")", R"(quant_method" is "bitsandbytes")"},
      {R"("bits": 4)", "it has no quant_method"},
      {R"("quant_method": "gptq", "bits": 3)", R"(bits" is 3)"},
      {R"("quant_method": "gptq", "bits": 4, "group_size": 0)", R"(group_size" is 0)"},
      {R"("quant_method": "gptq", "bits": 4, "group_size": 48)", R"(group_size" is 48)"},
      {R"("quant_method": "gptq", "bits": 4, "checkpoint_format": "marlin")", R"(is "marlin")"},
      {R"("quant_method": "gptq", "bits": 4, "dynamic": {"-:[": {}})", "not a valid regular"},
      {R"("quant_method": "awq", "bits": 4, "version": "gemv")", R"(version" is "gemv")"},
      {R"("quant_method": "awq", "bits": 4, "format": "gemv")", R"(format" is "gemv")"},
      {R"("quant_method": "auto-round", "bits": 4, "data_type": "mx_fp")", R"(is "mx_fp")"},
      {R"("quant_method": "auto-round", "bits": 4, "packing_format": "auto_round")",
       R"(packing_format" is)"},
      {R"("quant_method": "auto-round", "bits": 4, "rotation_config": {"block_size": 32})",
       "rotations are not"},
      {R"("quant_method": "compressed-tensors", "transform_config": {"config_groups": {"u": {"apply":
          [{"location": "weight_output"}, {"location": "output"}]}}})",
       R"(transform_config.config_groups.u.apply[1].location" is "output")"},
      {R"("quant_method": "modelopt", "quantization": {"quant_algo": "W4A8_AWQ"})",
       R"(is "W4A8_AWQ")"},
      {R"("quant_method": "fp8", "weight_block_size": [128])", R"(weight_block_size" is [128])"},
      {R"("quant_method": "modelopt", "quant_algo": "W4A8_AWQ")", R"(is "W4A8_AWQ")"},
      {R"("quant_method": "compressed-tensors", "config_groups": {"g": {"weights": {"num_bits": 6}}})",
       R"("quantization_config.config_groups.g.weights.num_bits" is 6)"},
  };
  for (const auto& [settings, message] : cases) {
    EXPECT_THAT([&] { Quantized(settings); }, IsRefusedWith(message));
  }
}

TEST(QuantizationConfig, FollowsGptqsExceptions) {
  const QuantizationConfig config = Quantized(R"("quant_method": "gptq", "bits": 4,
      "dynamic": {"-:.*attn.*": {}, "+:.*down_proj": {"bits": 8}})");
  EXPECT_FALSE(config.EncodingOf("model.layers.0.self_attn.q_proj"));
  EXPECT_EQ(config.EncodingOf("model.layers.0.mlp.up_proj").value().code_type, CodeType::kInt4);
  EXPECT_EQ(config.EncodingOf("model.layers.0.mlp.down_proj").value().code_type, CodeType::kInt8);
}

TEST(QuantizationConfig, AcceptsWhatVllmDoes) {
  const char* module = "model.layers.0.mlp.up_proj";
  const Config old(ParseJson(R"({"compression_config": {"quant_method": "Compressed_Tensors",
      "transform_config": {"config_groups": {"R1": {"apply": [{"location": "weight_input"}]}}},
      "config_groups": {"g": {"targets": ["Linear"], "weights": {"num_bits": 4}}}}})"),
                   "c.json");
  EXPECT_THAT(QuantizationConfig::Read(old).integer_bits(), ElementsAre(4));
  EXPECT_EQ(Quantized(R"("quant_method": "awq", "w_bit": 4, "q_group_size": 64)")
                .EncodingOf(module)
                .value()
                .group_inputs,
            64);

  const QuantizationConfig rounded = Quantized(R"("quant_method": "auto-round", "bits": 4,
      "group_size": 32, "extra_config": {"model.layers.0.mlp.gate": {"bits": 16},
                                         ".*down_proj": {"bits": 8, "sym": false}})");
  EXPECT_TRUE(rounded.gptq_v1());
  EXPECT_EQ(rounded.EncodingOf(module).value().group_inputs, 32);
  EXPECT_FALSE(rounded.EncodingOf(module).value().has_zero_points);
  EXPECT_FALSE(rounded.EncodingOf("model.layers.0.mlp.gate"));
  const Encoding down = rounded.EncodingOf("model.layers.0.mlp.down_proj").value();
  EXPECT_EQ(down.code_type, CodeType::kInt8);
  EXPECT_TRUE(down.has_zero_points);
}

TEST(QuantizationConfig, FollowsPublishedConfigs) {
  const auto configs = test::ExternalData("configs");
  if (!configs) GTEST_SKIP() << "LOCKSTEP_TEST_DATA is not set.";
  // The codes of an expert, a shared expert, attention and the head.
  const auto codes = [&](const std::string& model) {
    const auto config = QuantizationConfig::Read(Config::Read(*configs / (model + "_config.json")));
    std::vector<std::optional<CodeType>> types;
    for (const char* module :
         {"model.layers.3.mlp.experts.7.up_proj", "model.layers.3.mlp.shared_expert.up_proj",
          "model.layers.3.self_attn.q_proj", "lm_head"}) {
      const std::optional<Encoding> encoding = config.EncodingOf(module);
      types.push_back(encoding ? std::optional(encoding->code_type) : std::nullopt);
    }
    return types;
  };
  constexpr auto kFp4 = CodeType::kE2M1;
  constexpr auto kFp8 = CodeType::kE4M3;
  constexpr auto kNone = std::nullopt;
  EXPECT_THAT(codes("openai--gpt-oss-20b"), ElementsAre(kFp4, kNone, kNone, kNone));
  EXPECT_THAT(codes("Qwen--Qwen3-30B-A3B-FP8"), ElementsAre(kFp8, kFp8, kFp8, kNone));
  EXPECT_THAT(codes("nvidia--Qwen3.5-397B-A17B-NVFP4"), ElementsAre(kFp4, kNone, kNone, kNone));
  EXPECT_THAT(codes("nvidia--Qwen3.6-35B-A3B-NVFP4"), ElementsAre(kFp4, kFp4, kFp8, kFp4));
}

TEST(ModulePatterns, MatchPartsGlobsAndExpressions) {
  const auto matches = [](const char* pattern) {
    ModulePatterns patterns;
    patterns.Add(pattern);
    return patterns.Matches("model.language_model.layers.10.mlp.gate_proj");
  };
  for (const char* pattern : {"mlp", "model.layers.10.", "model.layers.*.mlp", "*.gate*", "*",
                              "re:.*gate_proj$", R"(re:model\.layers\.\d+)"}) {
    EXPECT_TRUE(matches(pattern)) << pattern;
  }
  for (const char* pattern : {"mlp.gate", "model.layers.1", "mtp*", "", "re:mlp", "re:.*gate$"}) {
    EXPECT_FALSE(matches(pattern)) << pattern;
  }
  EXPECT_THAT([&] { matches(R"(re:(.*)*(.*)*\d{3})"); }, IsRefusedWith("takes too long"));
}

TEST(GenerationConfig, MergesOverTheFile) {
  const test::TempDir folder;
  EXPECT_EQ(ReadGenerationDefaults(CheckpointFolder(folder.path())).temperature, std::nullopt);
  folder.Write("generation_config.json", R"({"temperature": 0.5, "top_k": 20, "top_p": null})");
  GenerationDefaults defaults = ReadGenerationDefaults(CheckpointFolder(folder.path()));
  defaults.Merge(ParseJson(R"({"top_k": 5, "max_new_tokens": 9})"), "--flag");
  EXPECT_EQ(defaults.temperature, 0.5F);
  EXPECT_EQ(defaults.top_k, 5);
  EXPECT_EQ(defaults.max_new_tokens, 9);
  EXPECT_EQ(defaults.top_p, std::nullopt);
  EXPECT_THAT([&] { defaults.Merge(ParseJson(R"({"top_p": 0})"), "--flag"); },
              IsRefusedWith(R"(--flag: "top_p" is 0)"));
}

TEST(GenerationConfig, StopsOnEveryListedToken) {
  const test::TempDir folder;
  folder.Write("generation_config.json", R"({"eos_token_id": [7, 2, -1]})");
  folder.Write("config.json", R"({"eos_token_id": 2, "text_config": {"eos_token_id": 9}})");
  EXPECT_THAT(ReadEosTokens(CheckpointFolder(folder.path())),
              ElementsAre(TokenId{2}, TokenId{7}, TokenId{9}));
}

std::string Entry(const char* name, const char* type, const char* shape, int begin, int end) {
  return fmt::format(R"("{}": {{"dtype": "{}", "shape": [{}], "data_offsets": [{}, {}]}})", name,
                     type, shape, begin, end);
}

std::string File(const std::string& entries, const std::string& data) {
  const std::string header = "{" + entries + "}";
  const std::uint64_t length = header.size();
  return std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string ReadBytes(TensorSource& source, const std::string& module, int outputs, int inputs) {
  std::string text;
  source.ClaimMatrix(module, outputs, inputs, WeightRole::kLayer)
      .read([&](const HostMatrix& matrix) {
        text.assign(reinterpret_cast<const char*>(matrix.data), outputs * RowBytes(matrix));
      });
  return text;
}

class Safetensors : public testing::Test {
 protected:
  auto Opening() const {
    return [this] { OpenStoredTensors(folder.path()); };
  }

  const test::TempDir folder;
  const std::string a = Entry("a", "F16", "2", 0, 4);
  const std::string two = File(Entry("b.weight", "BF16", "1, 3", 4, 10) + "," + a, "aaaabbbbbb");
};

TEST_F(Safetensors, AccountsForEveryTensor) {
  folder.Write("model.safetensors", two);
  const auto source = OpenStoredTensors(folder.path());
  EXPECT_EQ(source->PrevailingDType(), DType::kBFloat16);
  EXPECT_THAT([&] { source->ClaimFloats("c", {2}, 0); }, IsRefusedWith("lacks the tensor c"));
  EXPECT_THAT([&] { ReadBytes(*source, "b", 3, 1); },
              IsRefusedWith("b.weight has the shape [1, 3]"));
  EXPECT_EQ(ReadBytes(*source, "b", 1, 3), "bbbbbb");
  EXPECT_EQ(ReadBytes(*source, "b", 1, 3), "bbbbbb");  // After its pages were released.
  EXPECT_THAT([&] { source->CheckAllClaimed(); }, IsRefusedWith("no use for the tensor a."));
  source->Skip("a");
  EXPECT_NO_THROW(source->CheckAllClaimed());
}

TEST_F(Safetensors, ToleratesStoredFrequenciesButNotIntegers) {
  folder.Write("model.safetensors", File(Entry("x.rotary_emb.inv_freq", "F32", "1", 0, 4), "1234"));
  EXPECT_NO_THROW(OpenStoredTensors(folder.path())->CheckAllClaimed());
  folder.Write("model.safetensors", File(Entry("a", "I32", "1", 0, 4), "1234"));
  EXPECT_THAT([&] { OpenStoredTensors(folder.path())->ClaimFloats("a", {1}, 0); },
              IsRefusedWith("tensor a has the type I32"));
}

TEST_F(Safetensors, ATypeThatNothingReadsIsNoDamage) {
  for (const auto& [type, shape] :
       {std::pair{"F4", "48"}, {"F6_E2M3", "32"}, {"F8_E4M3FNUZ", "24"}, {"C64", "3"}}) {
    folder.Write("model.safetensors", File(Entry("a", type, shape, 0, 24), std::string(24, 'x')));
    EXPECT_THAT([&] { OpenStoredTensors(folder.path())->ClaimFloats("a", {std::stoi(shape)}, 0); },
                IsRefusedWith(std::string("tensor a has the type ") + type));
  }
}

TEST_F(Safetensors, NoticesTruncationAtEveryLength) {
  for (std::size_t length = 0; length < two.size(); ++length) {
    folder.Write("model.safetensors", two.substr(0, length));
    EXPECT_THAT(Opening(), IsRefusedWith("model.safetensors is damaged: it is truncated"));
  }
}

TEST_F(Safetensors, NamesTheDamage) {
  const std::vector<std::pair<std::string, const char*>> cases{
      {"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"},
      {"<!DOCTYPE html>", "does not begin with a safetensors header"},
      {File("oops", ""), "invalid JSON"},
      {File(R"("a": 1)", ""), R"(tensor a has no valid "dtype")"},
      {File(Entry("a", "F7", "1", 0, 1), "x"), "unknown type F7"},
      {File(Entry("a", "F4", "3", 0, 1), "x"), "ends within a byte"},
      {File(Entry("a", "U8", "-1", 0, 1), "x"), R"(no valid "shape")"},
      {File(Entry("a", "U8", "18446744073709551615", 0, 1), "x"), R"(no valid "shape")"},
      {File(Entry("a", "U8", "4294967296, 4294967296", 0, 0), ""), "overflows"},
      {File(Entry("a", "U8", "1", -1, 0), "x"), R"(no valid "data_offsets")"},
      {File(Entry("a", "F32", "2", 0, 4), "1234"), "do not span the 8 bytes"},
      {File(a + "," + Entry("b", "U8", "2", 3, 5), "12345"), "tensor b overlaps"},
      {File(a + "," + Entry("b", "U8", "1", 5, 6), "123456"), "gap before tensor b"},
      {File(a, "123456"), "2 stray bytes"},
  };
  for (const auto& [content, message] : cases) {
    folder.Write("model.safetensors", content);
    EXPECT_THAT(Opening(), ThrowsMessage<ConfigError>(
                               AllOf(HasSubstr("model.safetensors"), HasSubstr(message))));
  }
}

TEST_F(Safetensors, NamesWhatIsMissingFromAFolder) {
  EXPECT_THAT(Opening(), IsRefusedWith("has no weights"));
  folder.Write("model.gguf", "");
  EXPECT_THAT(Opening(), IsRefusedWith("has model.gguf but no safetensors"));

  const auto index = [&](const char* text) { folder.Write("model.safetensors.index.json", text); };
  folder.Write("1.safetensors", two);
  EXPECT_NO_THROW(Opening()());
  index("[]");
  EXPECT_THAT(Opening(), IsRefusedWith(R"(has no "weight_map")"));
  index(R"({"weight_map": {"a": "../1.safetensors"}})");
  EXPECT_THAT(Opening(), IsRefusedWith("not a file inside its folder"));
  index(R"({"weight_map": {"a": "1.safetensors", "c": "2.safetensors"}})");
  EXPECT_THAT(Opening(), IsRefusedWith("the shard 2.safetensors, which is missing"));
  std::filesystem::create_directory(folder.path() / "2.safetensors");
  EXPECT_THAT(Opening(), IsRefusedWith("Cannot read"));
  folder.Write("2.safetensors", File(a, "1234"));
  EXPECT_THAT(Opening(), IsRefusedWith("Tensor a is in both"));
}

TEST(WeightFiles, AreThoseOfTheIndexEvenBesideModelSafetensors) {
  const test::TempDir folder;
  const auto whole = folder.Write("model.safetensors", "");
  const auto head = folder.Write("model_mtp.safetensors", "");
  const auto index = [&](const char* text) { folder.Write("model.safetensors.index.json", text); };
  EXPECT_THAT(FindWeightFiles(folder.path()), ElementsAre(whole));
  index(R"({"weight_map": {"a": "model.safetensors", "mtp.a": "model_mtp.safetensors"}})");
  EXPECT_THAT(FindWeightFiles(folder.path()), ElementsAre(whole, head));

  const auto warnings_of_finding = [&](const std::filesystem::path& file) {
    SetLogLevel(LogLevel::kWarning);
    testing::internal::CaptureStderr();
    EXPECT_THAT(FindWeightFiles(folder.path()), ElementsAre(file));
    return testing::internal::GetCapturedStderr();
  };
  index(R"({"weight_map": {"a": "model.safetensors"}})");
  EXPECT_EQ(warnings_of_finding(whole), "");
  index(R"({"weight_map": {"a": "model_mtp.safetensors"}})");
  EXPECT_THAT(warnings_of_finding(head), testing::HasSubstr("model.safetensors is not read"));
  index(R"({"weight_map": {"a": "gone.safetensors"}})");
  EXPECT_THAT(warnings_of_finding(whole), testing::HasSubstr("None of the shards"));
  index(R"({"weight_map": {"a": "gone.safetensors", "b": "model_mtp.safetensors"}})");
  EXPECT_THAT([&] { FindWeightFiles(folder.path()); }, IsRefusedWith("delete the index"));
}

TEST(RandomTensors, DependOnTheNameAlone) {
  const auto source = CreateRandomTensors(DType::kBFloat16);
  const std::string first = ReadBytes(*source, "x", 7, 33);
  EXPECT_EQ(first.size(), 7 * 33 * 2);
  EXPECT_NE(ReadBytes(*source, "y", 7, 33), first);
  EXPECT_EQ(ReadBytes(*source, "x", 7, 33), first);
}

}  // namespace
}  // namespace lockstep
