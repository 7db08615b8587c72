// Published checkpoints say some things in other ways than transformers now writes them. Each test
// respells a tiny checkpoint, which must not change its result.

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include <gtest/gtest.h>

#include "base/ids.h"
#include "formats/checkpoint.h"

namespace lockstep::test {
namespace {

Checkpoint::Entry UnusedScalar() { return {"F32", {1}, std::string(sizeof(float), '\0')}; }

Json& LanguageModelOf(Checkpoint& checkpoint) {
  Json& whole = checkpoint.config;
  return whole.contains("text_config") ? whole["text_config"] : whole;
}

// Makes [experts, rows, columns] from a function of those three, or its transpose.
template <typename Element>
Checkpoint::Entry MakeStack(const char* type, Shape shape, bool transposed, Element element) {
  if (transposed) std::swap(shape[1], shape[2]);
  std::string bytes;
  for (int expert = 0; expert < shape[0]; ++expert) {
    for (int i = 0; i < shape[1]; ++i) {
      for (int j = 0; j < shape[2]; ++j) {
        const auto value = transposed ? element(expert, j, i) : element(expert, i, j);
        bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
      }
    }
  }
  return {type, shape, bytes};
}

TEST(Spellings, MistralsScalesForActivationsArePassedOver) {
  Checkpoint checkpoint = Checkpoint::OfFamily("mistral4");
  for (const std::string name :
       {"self_attn.o_proj.activation_scale", "mlp.experts.gate_up_proj_activation_scale",
        "mlp.experts.down_proj_activation_scale"}) {
    checkpoint.tensors["language_model.model.layers.0." + name] = UnusedScalar();
  }
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(Spellings, OnlyALayerThatReusesAChoiceMayKeepAnIdleIndexer) {
  Checkpoint checkpoint = Checkpoint::OfFamily("glm_moe_dsa");
  checkpoint.tensors["model.layers.1.self_attn.indexer.wk.weight"] = UnusedScalar();
  EXPECT_LT(checkpoint.Error(), kTolerance);
  checkpoint.tensors["model.layers.0.self_attn.indexer.other.weight"] = UnusedScalar();
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("no use for the tensor"));
}

TEST(Spellings, IndexedAttentionHasOlderNames) {
  for (const auto& [family, name] : {std::pair{"deepseek_v32", "deepseek_sparse_attention"},
                                     {"qwen4_exp", "qwen_sparse_attention"}}) {
    Checkpoint checkpoint = Checkpoint::OfFamily(family);
    int renamed = 0;
    for (Json& type : LanguageModelOf(checkpoint).at("layer_types")) {
      if (type != "indexed_attention") continue;
      type = name;
      ++renamed;
    }
    EXPECT_GT(renamed, 0) << family;
    EXPECT_LT(checkpoint.Error(), kTolerance) << family;
  }
}

TEST(Spellings, GlmsLanguageModelMayBeNamedAfterItsClass) {
  Checkpoint checkpoint = Checkpoint::OfFamily("glm4v_moe");
  checkpoint.config.at("text_config")["model_type"] = "Glm4vMoe_text";
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(Spellings, LatentQueriesGrowByMistralsOwnKey) {
  Checkpoint checkpoint = Checkpoint::OfFamily("mistral4");
  Json& text = LanguageModelOf(checkpoint);
  text.at("rope_parameters").erase("llama_4_scaling_beta");
  text["llama_4_scaling"] = {{"beta", 0.1}, {"original_max_position_embeddings", 64}};
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(Spellings, AStrayRopeIsIgnoredIfEachTypeOfLayerStatesItsOwn) {
  for (const char* family : {"laguna", "gemma4"}) {
    Checkpoint checkpoint = Checkpoint::OfFamily(family);
    Json& rope = LanguageModelOf(checkpoint).at("rope_parameters");
    rope["rope_type"] = "default";
    rope["rope_theta"] = 77;
    EXPECT_LT(checkpoint.Error(), kTolerance) << family;
    rope.at("sliding_attention").erase("rope_theta");
    EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("rope_theta\" is 77")) << family;
  }
}

TEST(Spellings, LagunasRopeMayBeTwoFlatObjects) {
  Checkpoint checkpoint = Checkpoint::OfFamily("laguna");
  const Json by_layer = checkpoint.config.at("rope_parameters");
  checkpoint.config["rope_parameters"] = by_layer.at("full_attention");
  checkpoint.config["swa_rope_parameters"] = by_layer.at("sliding_attention");
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

// The experts are made up, so the two orders are compared with each other.
TEST(Spellings, ExpertsInFp8BlocksMayHaveTheirInputsFirst) {
  constexpr std::int64_t kBlock = 32;
  const auto code = [](int expert, int input, int output) {
    const int mixed = 7 * expert + 13 * input + 29 * output + input * output;
    return static_cast<std::uint8_t>(0x20 + mixed % 31 + (mixed % 2 == 0 ? 0x80 : 0));
  };
  const auto scale = [](int expert, int input, int output) {
    return static_cast<float>(1 + expert + 3 * input + output) / 16;
  };
  const auto error = [&](bool outputs_first) {
    Checkpoint checkpoint = Checkpoint::OfFamily("qwen3_vl_moe");
    checkpoint.config["quantization_config"] = {{"quant_method", "fp8"},
                                                {"weight_block_size", {kBlock, kBlock}}};
    for (const auto& [name, entry] : std::map(checkpoint.tensors)) {
      if (entry.shape.size() != 3 || !name.ends_with("_proj")) continue;
      const Shape& shape = entry.shape;
      const Shape blocks{shape[0], CeilDiv(shape[1], kBlock), CeilDiv(shape[2], kBlock)};
      checkpoint.tensors[name] = MakeStack("F8_E4M3", shape, outputs_first, code);
      checkpoint.tensors[name + "_scale_inv"] = MakeStack("F32", blocks, outputs_first, scale);
    }
    return checkpoint.Error();
  };
  const double expected = error(/*outputs_first=*/true);
  EXPECT_GT(expected, 100 * kTolerance);
  EXPECT_EQ(error(/*outputs_first=*/false), expected);
}

}  // namespace
}  // namespace lockstep::test
