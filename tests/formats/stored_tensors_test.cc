// Tensors that a checkpoint may or may not have: a tied head, cache scales, and leftovers.

#include <array>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <gtest/gtest.h>

#include "formats/checkpoint.h"

namespace lockstep::test {
namespace {

using enum DType;

const std::string kEmbedding = "model.embed_tokens.weight";
const std::string kHead = "lm_head.weight";
const std::string kFirst = "model.layers.0.self_attn.";   // It has scales for each head.
const std::string kSecond = "model.layers.1.self_attn.";  // It has ModelOpt's.
const std::string kThird = "model.layers.2.self_attn.";   // It has one for keys and values.
const ExecutorOptions kFp8Cache{.kv_cache_dtype = kFloat8E4M3};

Checkpoint::Entry Floats(const std::vector<float>& values) {
  return {"F32",
          {Count(values)},
          {reinterpret_cast<const char*>(values.data()), std::span(values).size_bytes()}};
}

void Rename(Checkpoint& checkpoint, const std::string& name, const std::string& new_name) {
  auto node = checkpoint.tensors.extract(name);
  ASSERT_FALSE(node.empty()) << name;
  node.key() = new_name;
  checkpoint.tensors.insert(std::move(node));
}

TEST(TiedHead, YieldsToAStoredHeadThatDiffers) {
  for (const char* name : {"awq", "gptq8_v2_rows", "modelopt_nvfp4"}) {
    Checkpoint checkpoint(name);
    const WeightSizes untied = checkpoint.Info().weights;
    checkpoint.config["tie_word_embeddings"] = true;
    EXPECT_LT(checkpoint.Error(), kTolerance) << name;
    EXPECT_EQ(checkpoint.Info().weights.resident, untied.resident) << name;
  }
}

TEST(TiedHead, ServesAsTheEmbeddingIfOnlyItIsStored) {
  Checkpoint checkpoint = Checkpoint::OfFamily("llama");
  const ExecutorInfo plain = checkpoint.Info();
  Rename(checkpoint, kEmbedding, kHead);
  EXPECT_LT(checkpoint.Error(), kTolerance);
  EXPECT_EQ(checkpoint.Info().weights.resident, plain.weights.resident);

  checkpoint.tensors.erase(kHead);
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("lacks the tensor " + kEmbedding));
}

TEST(TiedHead, IsFoundAloneBesideALanguageModelUnderItsOtherPrefix) {
  Checkpoint checkpoint = Checkpoint::OfFamily("qwen3_5");
  const std::string found =
      checkpoint.tensors.contains(kEmbedding) ? "model." : "model.language_model.";
  Rename(checkpoint, found + "embed_tokens.weight", kHead);
  EXPECT_LT(checkpoint.Error(), kTolerance);
  checkpoint.config["text_config"] = Json::object();  // This makes the other prefix the likelier.
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(TiedHead, TakesMemoryOnlyIfItIsNoExactCopy) {
  Checkpoint checkpoint = Checkpoint::OfFamily("llama");
  const ExecutorInfo plain = checkpoint.Info();
  std::string& copy = (checkpoint.tensors[kHead] = checkpoint.tensors.at(kEmbedding)).bytes;
  EXPECT_EQ(checkpoint.Info().weights.resident, plain.weights.resident);
  EXPECT_EQ(checkpoint.Info().fingerprint, plain.fingerprint);

  copy.back() ^= 1;
  EXPECT_EQ(checkpoint.Info().weights.resident, plain.weights.resident + std::ssize(copy));
  EXPECT_NE(checkpoint.Info().fingerprint, plain.fingerprint);
}

TEST(TiedHead, ToleratesLeftoverScalesButNoBias) {
  Checkpoint checkpoint = Checkpoint::OfFamily("llama");
  checkpoint.tensors["lm_head.weight_scale"] = checkpoint.tensors["lm_head.input_scale"] =
      Floats({2});
  EXPECT_LT(checkpoint.Error(), kTolerance);

  checkpoint.tensors.erase("lm_head.weight_scale");
  checkpoint.tensors["lm_head.bias"] = Floats(std::vector(512, 1.0F));
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("no use for the tensor lm_head.bias"));
  checkpoint.tensors[kHead] = checkpoint.tensors.at(kEmbedding);
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("no use for the tensor lm_head.bias"));
}

TEST(CacheScales, ApplyToAnFp8CacheAsInTheReference) {
  EXPECT_LT(Checkpoint("cache_scales", "expected_e4m3").Error(kFloat8E4M3), kTolerance);
  EXPECT_LT(Checkpoint("cache_scales", "expected_e5m2").Error(kFloat8E5M2), kTolerance);
}

TEST(CacheScales, HaveNoPartInAWiderCache) {
  Checkpoint checkpoint("cache_scales");
  const std::string narrow = checkpoint.Info(kFp8Cache).fingerprint;
  const std::string wide = checkpoint.Info().fingerprint;
  checkpoint.tensors[kThird + "kv_scale"] = Floats({3});
  EXPECT_NE(checkpoint.Info(kFp8Cache).fingerprint, narrow);
  EXPECT_EQ(checkpoint.Info().fingerprint, wide);
  checkpoint.tensors[kThird + "kv_scale"] = Floats({0});
  EXPECT_LT(checkpoint.Error(), kTolerance);
}

TEST(CacheScales, AreFoundUnderEachOfVllmsNames) {
  const std::vector<std::array<std::string, 2>> spellings{
      {"k_scale", "v_scale"},
      {"attn.k_scale", "attn.v_scale"},
      {"qkv_proj.k_scale", "qkv_proj.v_scale"},
      {"qkqkv_proj.k_scale", "qkqkv_proj.v_scale"},
      {"k_cache.scale", "v_cache.scale"},
      {"k_proj.output_scale", "v_proj.output_scale"}};
  for (const auto& [keys, values] : spellings) {
    Checkpoint checkpoint("cache_scales", "expected_e4m3");
    checkpoint.config["quantization_config"] = {{"quant_method", "fp8"}};
    Rename(checkpoint, kSecond + "k_proj.k_scale", kSecond + keys);
    Rename(checkpoint, kSecond + "v_proj.v_scale", kSecond + values);
    Rename(checkpoint, kThird + "kv_scale", kThird + keys);  // Alone, it serves the values too.
    EXPECT_LT(checkpoint.Error(kFloat8E4M3), kTolerance) << keys;
  }
}

TEST(CacheScales, StopTheStartIfTheyCannotBeApplied) {
  const auto expect_refusal = [](const std::string& name, const std::vector<float>& values,
                                 const std::string& complaint) {
    Checkpoint checkpoint("cache_scales");
    checkpoint.tensors[name] = Floats(values);
    EXPECT_THAT(checkpoint.Starting(kFp8Cache), IsRefusedWith(name + complaint));
  };
  for (const float bad : {0.0F, -1.0F, NAN, INFINITY, 1e-40F, 3e38F}) {
    expect_refusal(kFirst + "v_scale", {1, 1, bad}, " holds ");
  }
  expect_refusal(kFirst + "k_scale", {1, 2}, " must hold one scale, or one for each of the 3");
  expect_refusal(kFirst + "k_scale", {}, " must hold one scale");
  expect_refusal(kFirst + "kv_scale", {2}, " contradicts " + kFirst + "k_scale");
  expect_refusal(kFirst + "v_zero_point", {0, 1, 0}, " is not zero");
}

TEST(LeftoverTensors, AreSkippedWhereVllmSkipsThem) {
  Checkpoint checkpoint("cache_scales", "expected_e4m3");
  for (const char* name : {"rotary_emb.inv_freq", "rotary_emb.cos_cached", "rotary_emb.sin_cached",
                           "k_zero_point", "v_zero_point", "q_zero_point"}) {
    checkpoint.tensors[kFirst + name] = Floats({0, 0, 0});
  }
  EXPECT_LT(checkpoint.Error(kFloat8E4M3), kTolerance);
  checkpoint.tensors[kFirst + "k_proj.k_bias"] = Floats({1});
  EXPECT_THAT(checkpoint.Starting(), IsRefusedWith("no use for the tensor " + kFirst + "k_proj"));
}

}  // namespace
}  // namespace lockstep::test
