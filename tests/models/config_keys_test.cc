// Each key of config.json that changes a result in transformers or vLLM is honoured or stops the
// start, and no other stops it. The table of cases is in tools/reference/config_keys.py.

#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "checkpoint/checkpoint_folder.h"
#include "models/harness.h"
#include "models/registry.h"

namespace lockstep::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

void EditLanguageModel(const ModelCopy& model, const Json& item) {
  Json whole = ReadJsonFile(model.path() / "config.json");
  Json& text = whole.contains("text_config") ? whole["text_config"] : whole;
  text.update(item.at("set"));
  for (const Json& key : item.at("removed")) text.erase(key.get<std::string>());
  std::ofstream(model.path() / "config.json") << DumpJson(whole);
}

// Returns those of the first attention layer.
std::vector<float> Frequencies(const Architecture& architecture) {
  for (const LayerOptions& layer : architecture.blueprint.layers) {
    if (const auto* attention = layer.mixer.Find<AttentionOptions>())
      return attention->rope.value().frequencies;
  }
  throw std::logic_error("No layer has attention.");
}

TEST(ConfigKeys, AreHonouredAsInTransformersOrNamed) {
  Json cases = ReadJsonFile(Fixture("models/expected/config_keys.json"));
  const auto tokens = cases.at(0).at("tokens").get<std::vector<TokenId>>();
  cases.erase(cases.begin());
  ASSERT_FALSE(cases.empty());
  for (const Json& item : cases) {
    const ModelCopy model(item.at("model").get<std::string>());
    SCOPED_TRACE(DumpJson(Json::array({item.at("model"), item.at("set"), item.at("removed")})));
    EditLanguageModel(model, item);
    if (item.contains("refusal")) {
      EXPECT_THAT(
          [&] { ReadArchitecture(CheckpointFolder(model.path())); },
          ThrowsMessage<ConfigError>(HasSubstr(item.at("refusal").get<std::string>() + "\" is ")));
      continue;
    }
    const Expected expected{.next_token_logprobs = item.at("logprobs").get<std::vector<float>>()};
    const auto executor = Load(model.path(), {.dtype = DType::kFloat32, .threads = 1});
    EXPECT_LT(LargestError(Score(*executor, tokens, Count(tokens)), expected), 1e-4);
  }
}

TEST(ConfigKeys, TheRemedyOfARefusalWorks) {
  for (const char* edits : {R"({"logit_scale": 2})", R"({"is_causal": false})",
                            R"({"sliding_window": 64})", R"({"architectures": ["LlamaModel"]})"}) {
    const ModelCopy model("llama", edits);
    try {
      ReadArchitecture(CheckpointFolder(model.path()));
      ADD_FAILURE() << edits << " was accepted";
    } catch (const ConfigError& error) {
      const std::string message = error.what();
      const std::size_t first = message.find("'{") + 1;
      const std::string overrides = message.substr(first, message.rfind('\'') - first);
      EXPECT_NO_THROW(ReadArchitecture(CheckpointFolder(model.path()), overrides)) << message;
    }
  }
}

TEST(ConfigKeys, AnOverrideIsNotHiddenByAnotherSpelling) {
  const ModelCopy model("qwen2", R"({"rope_scaling": {"type": "linear", "factor": 2}})");
  const Architecture architecture =
      ReadArchitecture(CheckpointFolder(model.path()), R"({"torch_dtype": "float32",
      "rope_parameters": {"rope_type": "linear", "factor": 3, "rope_theta": 10000}})");
  EXPECT_EQ(architecture.blueprint.positions, 3 * 2048);
  EXPECT_EQ(architecture.dtype, DType::kFloat32);
}

TEST(ConfigKeys, RopeOverridesReachTheObjectThatIsRead) {
  const Json yarn = ParseJson(R"({"rope_type": "yarn", "factor": 4})");
  // The first keeps its RoPE settings at the top of its config, and the second in `text_config`.
  for (const char* name : {"qwen3_next", "qwen3_5_moe"}) {
    const auto saved = [&](const Json& parameters) {
      const ModelCopy model(name);
      EditLanguageModel(model, {{"set", {{"rope_parameters", parameters}}}, {"removed", {}}});
      return Frequencies(ReadArchitecture(CheckpointFolder(model.path())));
    };
    const Json base = {{"rope_theta", 77}, {"partial_rotary_factor", 0.75}};
    const Json other = {{"rope_theta", 999}, {"partial_rotary_factor", 0.5}};
    const auto with_yarn = [&](Json settings) {
      settings.update(yarn);
      return saved(settings);
    };
    Json both = other;
    both["rope_scaling"] = yarn;
    const ModelCopy model(name);
    EditLanguageModel(model, {{"set", {{"rope_parameters", base}}}, {"removed", {}}});
    for (const auto& [overrides, expected] : {std::pair{other, saved(other)},
                                              {Json{{"rope_scaling", yarn}}, with_yarn(base)},
                                              {both, with_yarn(other)}}) {
      for (const Json& given : {overrides, Json{{"text_config", overrides}}}) {
        EXPECT_EQ(Frequencies(ReadArchitecture(CheckpointFolder(model.path()), DumpJson(given))),
                  expected)
            << name << DumpJson(given);
      }
    }
  }
}

TEST(ConfigKeys, AnOverrideOfARopeBaseReachesOnlyItsTypeOfLayer) {
  const auto by_layer = [](const std::filesystem::path& folder, const Json& overrides) {
    const Architecture architecture =
        ReadArchitecture(CheckpointFolder(folder), DumpJson(overrides));
    std::vector<std::vector<float>> frequencies;
    frequencies.reserve(architecture.blueprint.layers.size());
    for (const LayerOptions& layer : architecture.blueprint.layers) {
      frequencies.push_back(layer.mixer.Find<AttentionOptions>()->rope.value().frequencies);
    }
    return frequencies;
  };
  const std::filesystem::path folder = Fixture("models/gemma3");
  for (const auto& [key, type] :
       {std::pair{"rope_theta", "full_attention"}, {"rope_local_base_freq", "sliding_attention"}}) {
    Json config = ReadJsonFile(folder / "config.json");
    config["rope_parameters"][type]["rope_theta"] = 5000;
    const auto expected = by_layer(ModelCopy("gemma3", DumpJson(config)).path(), Json::object());
    EXPECT_NE(by_layer(folder, Json::object()), expected) << key;
    EXPECT_EQ(by_layer(folder, {{key, 5000}}), expected) << key;
  }

  // A refusal names the key as the user wrote it.
  const ModelCopy whole_heads("gemma3", R"({"rope_parameters": {
      "full_attention": {"rope_theta": 100, "partial_rotary_factor": 1},
      "sliding_attention": {"rope_theta": 100, "partial_rotary_factor": 1}}})");
  for (const std::string key : {"rope_theta", "rope_local_base_freq", "partial_rotary_factor"}) {
    const Json overrides = {{key, 0.5}};
    EXPECT_THAT([&] { by_layer(whole_heads.path(), overrides); },
                ThrowsMessage<ConfigError>(HasSubstr('"' + key + "\" is 0.5")));
  }
}

TEST(ConfigKeys, AModelsOwnCodeIsNamedIfItWouldGenerate) {
  const auto warnings = [](const char* edits) {
    SetLogLevel(LogLevel::kWarning);
    testing::internal::CaptureStderr();
    EXPECT_NO_THROW(ReadArchitecture(CheckpointFolder(ModelCopy("llama", edits).path())));
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(warnings(R"({"auto_map": {"AutoModel": "own.Model"}})"), "");
  EXPECT_THAT(warnings(R"({"auto_map": {"AutoModelForCausalLM": "own.Model"}})"),
              HasSubstr("runs as a plain Llama"));
}

TEST(ConfigKeys, OtherNamesOfAFormatGiveTheSameScores) {
  const std::vector<TokenId> tokens{TokenId{5}, TokenId{90}, TokenId{17}};
  const auto score = [&](const std::filesystem::path& folder, const Json& overrides) {
    const auto executor = Load(folder, {.hf_overrides = DumpJson(overrides)});
    return Score(*executor, tokens).back().scores.value().logprob;
  };
  for (const std::string format : {"gptq4", "gptq8", "awq", "compressed_packed"}) {
    const std::filesystem::path folder = Fixture("formats/" + format);
    Json settings = ReadJsonFile(folder / "config.json").at("quantization_config");
    Json renamed = {{"quantization_config", nullptr}};
    if (format == "compressed_packed") {
      renamed["compression_config"] = settings;
    } else {
      settings["quant_method"] = "auto-round";
      if (format == "awq") settings["packing_format"] = "auto_round:auto_awq";
      renamed["quantization_config"] = settings;
    }
    EXPECT_EQ(score(folder, renamed), score(folder, Json::object())) << format;
  }
}

TEST(Adapter, BesideTheWeightsStopsTheStart) {
  const ModelCopy model("qwen3");
  std::ofstream(model.path() / "adapter_config.json") << "{}";
  const auto names_it = ThrowsMessage<ConfigError>(
      AllOf(HasSubstr("adapter_config.json describes an adapter"), HasSubstr("merge_and_unload")));
  EXPECT_THAT([&] { Load(model.path()); }, names_it);
  std::filesystem::remove(model.path() / "config.json");
  EXPECT_THAT([&] { Load(model.path()); }, names_it);
}

TEST(Adapter, WeightsWithoutTheirConfigAreNamed) {
  const ModelCopy model("qwen3");
  std::ofstream(model.path() / "adapter_model.safetensors") << "never read";
  EXPECT_NO_THROW(Load(model.path()));
  SetLogLevel(LogLevel::kWarning);
  testing::internal::CaptureStderr();
  ReadArchitecture(CheckpointFolder(model.path()));
  EXPECT_THAT(testing::internal::GetCapturedStderr(),
              HasSubstr("adapter_model.safetensors is not applied"));
}

}  // namespace
}  // namespace lockstep::test
