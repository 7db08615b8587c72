// Checkpoints whose names, idle tensors or settings files are unusual, though vLLM loads them.

#include <filesystem>
#include <fstream>
#include <string>
#include <tuple>
#include <utility>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "checkpoint/checkpoint_folder.h"
#include "formats/checkpoint.h"
#include "models/registry.h"
#include "text/tokenizer.h"

namespace lockstep::test {
namespace {

Checkpoint::Entry BFloat16Zeros(int count) { return {"BF16", {count}, std::string(2 * count, 0)}; }

// Replaces the first `from` in each name. Returns how many names had it.
int RenameTensors(Checkpoint& checkpoint, const std::string& from, const std::string& to) {
  int count = 0;
  for (auto& [old_name, entry] : std::exchange(checkpoint.tensors, {})) {
    std::string name = old_name;
    if (const std::size_t at = name.find(from); at != std::string::npos) {
      name.replace(at, from.size(), to);
      ++count;
    }
    checkpoint.tensors[name] = std::move(entry);
  }
  return count;
}

TEST(PublishedNames, OfAVisionTowerAreSkipped) {
  for (const std::string tower : {"model.language_model.visual.", "visual."}) {
    Checkpoint checkpoint = Checkpoint::OfFamily("qwen3_5_moe");
    checkpoint.tensors[tower + "pos_embed.weight"] = BFloat16Zeros(4);
    EXPECT_LT(checkpoint.Error(), kTolerance) << tower;
  }
}

TEST(PublishedNames, MayBeThoseOfVllmsOwnModules) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen3_5_moe");
  ASSERT_GT(RenameTensors(checkpoint, "model.language_model.", "language_model.model."), 0);
  EXPECT_LT(checkpoint.Error(), kTolerance);
  ASSERT_EQ(RenameTensors(checkpoint, "lm_head.", "language_model.lm_head."), 1);
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(PublishedNames, OfAMultimodalNemotronNestItsLanguageModelAndItsHead) {
  Checkpoint checkpoint = Checkpoint::OfFamily("nemotron_h");
  ASSERT_GT(RenameTensors(checkpoint, "", "language_model."), 0);
  for (const char* tower : {"vision_model.radio_model.", "mlp1.0.", "sound_encoder."}) {
    checkpoint.tensors[std::string(tower) + "weight"] = BFloat16Zeros(4);
  }
  const std::string type = "NemotronH_Omni_Reasoning_V3";
  checkpoint.config = {{"model_type", type},
                       {"architectures", Json::array({type})},
                       {"llm_config", checkpoint.config}};
  EXPECT_LT(checkpoint.Error(), kTolerance);
  EXPECT_NO_THROW(checkpoint.Starting({.drafter = DrafterOptions{.method = DraftMethod::kMtp}})());
  const Architecture overridden = ReadArchitecture(
      CheckpointFolder(checkpoint.Write()), R"({"llm_config": {"max_position_embeddings": 77}})");
  EXPECT_EQ(overridden.blueprint.positions, 77);
}

TEST(PublishedNames, OfFusedExpertsMayBeThoseOfAModule) {
  Checkpoint checkpoint("qwen3_moe_fused");
  ASSERT_GT(RenameTensors(checkpoint, "_proj_weight_scale", "_proj.weight_scale"), 0);
  ASSERT_GT(RenameTensors(checkpoint, "_proj_scale_inv", "_proj.weight_scale_inv"), 0);
  for (const int layer : {0, 1}) {
    for (const char* part : {"gate_up_proj", "down_proj"}) {
      const std::string name = fmt::format("model.layers.{}.mlp.experts.{}", layer, part);
      checkpoint.tensors[name + ".weight"] = checkpoint.tensors.extract(name).mapped();
    }
  }
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(PublishedNames, MayJoinTheGateAndUpOfOneExpert) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen3_moe");
  ASSERT_GT(RenameTensors(checkpoint, "experts.1.gate_proj", "experts.1.gate_up_proj"), 0);
  for (auto& [name, gate] : checkpoint.tensors) {
    const std::size_t at = name.find("gate_up_proj");
    if (at == std::string::npos) continue;
    gate.bytes += checkpoint.tensors.extract(name.substr(0, at) + "up_proj.weight").mapped().bytes;
    gate.shape[0] *= 2;
  }
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(FusedExperts, MustBeAsManyAsTheConfigSays) {
  Checkpoint checkpoint("qwen3_moe_fused");
  Checkpoint::Entry& scales =
      checkpoint.tensors.at("model.layers.0.mlp.experts.down_proj_weight_scale_2");
  scales = {"F32", {2}, scales.bytes.substr(0, 8)};
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("[2], but config.json implies 3 experts"));
}

TEST(IdleTensors, AreSkippedOnlyIfTheyChangeNothing) {
  const std::string module = "model.layers.0.mlp.down_proj";
  for (const char* format : {"awq", "fp8_blocks", "compressed_packed"}) {
    Checkpoint checkpoint(format);
    checkpoint.tensors[module + ".bias"] = BFloat16Zeros(64);
    checkpoint.tensors["model.layers.0.self_attn.rotary_emb.cos_cached"] = BFloat16Zeros(8);
    EXPECT_LT(checkpoint.Error(), kTolerance) << format;
    checkpoint.tensors[module + ".bias"].bytes[1] = 1;
    EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("no use for the tensor " + module + ".bias"));
  }

  Checkpoint awq("awq");
  std::string& groups = (awq.tensors[module + ".g_idx"] = {"I32", {288}, ""}).bytes;
  for (int input = 0; input < 288; ++input) groups += {static_cast<char>(input / 32), 0, 0, 0};
  EXPECT_LT(awq.Error(), kTolerance);
  std::swap(groups[0], groups[4 * 287]);
  EXPECT_THAT(awq.Starting(), IsRefusedWith("g_idx reorders the inputs"));
}

TEST(QuantizerFiles, StandInForTheSettingsOfConfigJson) {
  const Json awq = {{"w_bit", 4}, {"q_group_size", 32}, {"zero_point", true}, {"version", "GEMM"}};
  const Json gptq = {{"bits", 8}, {"group_size", 128}, {"sym", true}};
  for (const auto& [format, file, settings, method] :
       {std::tuple{"gptq8", "quantize_config.json", gptq, "gptq"},
        {"gptq8", "quantization_config.json", gptq, "auto-round"},
        {"awq", "quant_config.json", awq, "awq"},
        {"awq", "quantize_config.json", awq, "awq"}}) {
    Checkpoint checkpoint(format);
    checkpoint.config.erase("quantization_config");
    std::ofstream(checkpoint.Write() / file) << DumpJson(settings);
    EXPECT_LT(checkpoint.Error(), kTolerance) << file;
    EXPECT_EQ(ReadArchitecture(CheckpointFolder(checkpoint.Write())).quantization.method(), method);
  }
}

TEST(QuantizerFiles, CountOnlyBesidePackedWeightsWithoutOtherSettings) {
  Checkpoint floats = Checkpoint::OfFamily("qwen3");
  Checkpoint packed("gptq4");
  for (const Checkpoint* checkpoint : {&floats, &packed}) {
    std::ofstream(checkpoint->Write() / "quantize_config.json") << R"({"bits": 3})";
    EXPECT_NO_THROW(checkpoint->Starting()());
  }
  packed.config.erase("quantization_config");
  EXPECT_THAT(packed.Starting(), IsRefusedWith("quantize_config.json"));
}

TEST(QuantizationSettings, MayNameAKernelOrLeaveModelOptUnnamed) {
  for (const auto& [format, method] : {std::pair{"gptq8", "gptq_marlin"},
                                       {"awq", "AWQ_marlin"},
                                       {"modelopt_nvfp4", "modelopt_fp4"}}) {
    Checkpoint checkpoint(format);
    checkpoint.config["quantization_config"]["quant_method"] = method;
    EXPECT_LT(checkpoint.Error(), kTolerance) << method;
  }
  Checkpoint checkpoint("modelopt_nvfp4");
  checkpoint.config["quantization_config"] = {{"producer", {{"name", "modelopt"}}},
                                              {"quantization", {{"quant_algo", "NVFP4"}}}};
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(PythonsFloats, StopTheStartOnlyInASettingThatIsRead) {
  const ModelCopy model("llama");
  const std::string config = DumpJson(ReadJsonFile(model.path() / "config.json"));
  const auto read_with = [&](const std::string& members) {
    std::ofstream(model.path() / "config.json")
        << config.substr(0, config.size() - 1) << ", " << members << "}";
    return ReadArchitecture(CheckpointFolder(model.path())).config;
  };
  const Config idle =
      read_with(R"("time_step_limit": [-Infinity,Infinity], "note": "a \"NaN\\", "loss": NaN)");
  EXPECT_EQ(idle.Text("note"), "a \"NaN\\");
  EXPECT_NE(
      idle.Dump(),
      read_with(R"("time_step_limit": [NaN,Infinity], "note": "a \"NaN\\", "loss": NaN)").Dump());
  for (const std::string word : {"NaN", "Infinity", "-Infinity"}) {
    EXPECT_THAT([&] { read_with("\"rms_norm_eps\": " + word); }, IsRefusedWith(word));
  }
  EXPECT_THAT([&] { read_with(R"("a": -NaN)"); }, IsRefusedWith("config.json: invalid JSON"));

  std::ofstream(model.path() / "tokenizer_config.json") << R"({"model_max_length": Infinity})";
  read_with(R"("loss": NaN)");
  EXPECT_NO_THROW(CheckpointFolder(model.path()).ReadTokenizer());
}

TEST(SlowTokenizer, HasADigestThatCoversBothOfItsFiles) {
  const TempDir folder;
  folder.Write("config.json", R"({"model_type": "qwen2"})");
  const CheckpointFolder checkpoint(folder.path());
  const auto digest = [&](const char* vocab, const char* merges) {
    folder.Write("vocab.json", vocab);
    folder.Write("merges.txt", merges);
    return checkpoint.ReadTokenizer().digest;
  };
  const auto first = digest(R"({"a": 0, "b": 1, "ab": 2})", "a b");
  EXPECT_NE(digest(R"({"a": 0, "b": 1, "ab": 2})", "#version: 0.2"), first);
  EXPECT_NE(digest(R"({"a": 1, "b": 0, "ab": 2})", "a b"), first);
  EXPECT_EQ(checkpoint.ReadVocabulary()->Find("a"), TokenId{1});
}

}  // namespace
}  // namespace lockstep::test
