// What happens between naming a checkpoint and having a runner.

#include <array>
#include <cstdlib>
#include <string>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "executor/load/memory_plan.h"
#include "models/harness.h"

namespace lockstep::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr std::int64_t kGiB = std::int64_t{1} << 30;

template <typename Call>
std::string Refusal(const Call& call) {
  try {
    call();
  } catch (const ConfigError& error) {
    return error.what();
  }
  return "(accepted)";
}

std::string LoadRefusal(const ModelCopy& model, const ExecutorOptions& options = {}) {
  return Refusal([&] { Load(model.path(), options); });
}

TEST(Start, NamesWhatIsWrongWithAConfig) {
  const std::vector<std::pair<const char*, const char*>> cases{
      {R"({"model_type": "gemma"})", R"("model_type" is "gemma", but the supported types are )"},
      {R"({"model_type": null})", R"(config.json: "model_type" is missing)"},
      {R"({"hidden_act": "gelu"})", R"("hidden_act" is "gelu", but only silu)"},
      {R"({"dtype": "float64"})", R"("dtype" is "float64")"},
      {R"({"hidden_size": 0})", R"("hidden_size" is 0, but it must be an integer from 1 to)"},
      {R"({"vocab_size": 1e30})", R"("vocab_size" is 1e+30)"},
      {R"({"num_hidden_layers": "2"})", R"("num_hidden_layers" is "2")"},
      {R"({"num_key_value_heads": 3})", "must divide the 4 query heads"},
      {R"({"head_dim": 33})", R"("head_dim" is 33)"},
      {R"({"head_dim": null, "num_attention_heads": 128})", R"("num_attention_heads" is 128)"},
      {R"({"sliding_window": 64})", R"("sliding_window" is 64)"},
      {R"({"layer_types": ["full_attention", "sliding_attention"]})", "sliding_attention layers"},
      {R"({"rope_scaling": {"type": "dynamic"}})", R"("rope_scaling.type" is "dynamic")"},
      {R"({"rope_scaling": {"type": "linear", "factor": 0}})", R"("rope_scaling.factor" is 0)"},
      {R"({"rope_scaling": {"type": "llama3", "factor": 8, "low_freq_factor": 1,
                            "high_freq_factor": 1}})",
       R"(must exceed "low_freq_factor")"},
      {R"({"rope_scaling": {"type": "yarn", "factor": 2, "mscale": -1}})",
       R"("rope_scaling.mscale" is -1)"},
      {R"({"rope_parameters": {"factor": 2}})", R"("rope_parameters.rope_type" is missing)"},
      {R"({"rope_parameters": {"full_attention": {}}})", "for each kind of layer"},
      {R"({"partial_rotary_factor": 0.5})", R"("partial_rotary_factor" is 0.5)"},
      {R"({"rope_parameters": {"rope_type": "default"}})", R"(rope_theta" is missing)"},
      {R"({"quantization_config": {"quant_method": "hqq"}})", R"(quant_method" is "hqq")"},
      // The config is sound, but not that of these weights.
      {R"({"num_hidden_layers": 3})", "lacks the tensor model.layers.2.input_layernorm.weight"},
      {R"({"tie_word_embeddings": false})", "lacks the tensor lm_head.weight"},
      {R"({"intermediate_size": 32})",
       "gate_proj.weight has the shape [96, 64], but config.json implies [32, 64]"},
      {R"({"mlp_bias": false})", "the tensor model.layers.0.mlp.down_proj.bias and 5 more"},
  };
  for (const auto& [edits, message] : cases) {
    EXPECT_THAT(LoadRefusal(ModelCopy("llama", edits)), HasSubstr(message)) << edits;
  }
  EXPECT_THAT(Refusal([] { Load(TempDir().path()); }), HasSubstr("config.json is missing"));
}

TEST(Start, NamesWhatIsWrongWithExpertsWindowsOrRecurrences) {
  const std::vector<std::array<const char*, 3>> cases{
      {"qwen3_moe", R"({"num_experts_per_tok": 7})", "an integer from 1 to 6"},
      {"qwen3_moe", R"({"num_experts": 5})", "mlp.gate.weight has the shape [6, 64]"},
      {"qwen3_moe", R"({"mlp_only_layers": []})", "lacks the tensor model.layers.1.mlp.gate."},
      {"qwen3_next", R"({"linear_num_key_heads": 3})", "must divide the 4 value heads"},
      {"qwen3_next", R"({"linear_conv_kernel_dim": 3})", "conv1d.weight has the shape"},
      {"qwen3_next", R"({"num_hidden_layers": 1})", "must have full attention"},
      {"qwen3_next", R"({"num_hidden_layers": 4})", "must describe all 4 layers"},
      {"qwen3_5", R"({"rope_scaling": {"partial_rotary_factor": 0.1}})", "here 3 of 32"},
      {"qwen3_5", R"({"layer_types": "sliding_attention"})", "sliding_attention layers are not"},
      {"qwen3_5_moe", R"({"text_config": {"hidden_size": 0}})", R"("text_config.hidden_size" is)"},
      {"qwen3_5_moe", R"({"num_hidden_layers": 3, "head_dim": 16})", "model.language_model.layers"},
      {"gpt_oss", R"({"sliding_window": 0})", R"("sliding_window" is 0)"},
      {"gpt_oss", R"({"num_hidden_layers": 3})", "model.layers.3."},
      {"gpt_oss", "[1]", "--hf-overrides must be a JSON object"},
      {"gpt_oss", "{", "--hf-overrides is not JSON"},
  };
  for (const auto& [name, overrides, message] : cases) {
    EXPECT_THAT(LoadRefusal(ModelCopy(name), {.hf_overrides = overrides}), HasSubstr(message))
        << overrides;
  }
}

TEST(Start, FindsTheLanguageModelUnderEitherPrefix) {
  // A config that is nested, for tensors that have lost "language_model." with their vision tower.
  const ModelCopy model("qwen3_5", R"({"model_type": "qwen3_5", "text_config": {}})");
  EXPECT_EQ(LoadRefusal(model), "(accepted)");
}

TEST(Start, SkipsAVisionTowerAndADrafterButNothingElse) {
  const ModelCopy model("qwen3_5_moe");
  model.RenameTensor("model.visual.merger.norm.weight", "mtp.layers.0.mlp.up_proj.weight");
  EXPECT_EQ(LoadRefusal(model), "(accepted)");
  model.RenameTensor("model.visual.pos_embed", "model.speech.pos_embed");
  EXPECT_THAT(LoadRefusal(model), HasSubstr("model.speech.pos_embed.weight"));
}

TEST(Start, CountsOnlyTheChosenExpertsAsReadByAToken) {
  const auto sizes = [](const char* overrides) {
    return Load(Fixture("models/qwen3_moe"), {.hf_overrides = overrides})->info().weights;
  };
  constexpr int kExpertBytes = 3 * 32 * 64 * 2;
  const WeightSizes three = sizes("");
  const WeightSizes six = sizes(R"({"num_experts_per_tok": 6})");
  EXPECT_EQ(six.resident, three.resident);
  EXPECT_EQ(six.read_per_token - three.read_per_token, 2 * 3 * kExpertBytes);  // In two layers.
  EXPECT_EQ(three.experts_per_token, 2 * 3 * kExpertBytes);
  EXPECT_EQ(three.experts, 2 * 6 * kExpertBytes);
}

TEST(Start, GroupsAttentionLayersByWindow) {
  const auto windows = [](const char* name) {
    const ModelCopy model("gpt_oss", ReadExpected(name).config_edits);
    return Load(model.path())->info().cache.windows;
  };
  EXPECT_THAT(windows("gpt_oss"), ElementsAre(0, 24));
  EXPECT_THAT(windows("gpt_oss_uneven"), ElementsAre(0, 24, 24, 24));
  EXPECT_THAT(windows("gpt_oss_all_sliding"), ElementsAre(0));
}

// Runs a prompt and then one token at a time, for a few steps.
void ExpectToGenerate(Runner& runner) {
  std::vector<TokenId> tokens{TokenId{1}, TokenId{2}, TokenId{3}};
  for (int start = 0; Count(tokens) < 6; start = Count(tokens) - 1) {
    BatchEntry entry = ScoringEntry(runner, tokens, start, Count(tokens), 0);
    entry.first_sampled_row = Count(entry.tokens) - 1;
    entry.samples = {{.top_logprobs = 2}};
    const Sample sample = runner.Run({.entries = {entry}}).at(0).at(0);
    ASSERT_EQ(sample.status, SampleStatus::kOk);
    EXPECT_GT(sample.scores.value().top.at(0).value, sample.scores->top.at(1).value);
    tokens.push_back(sample.token);
  }
}

TEST(Start, RunsEveryPublishedConfigOnDummyWeights) {
  const auto configs = ExternalData("configs");
  if (!configs) GTEST_SKIP() << "set LOCKSTEP_TEST_DATA to run published configs";
  // One layer of each kind. Even so, all of the largest model's experts would take 24 GiB. A key
  // that a family does not read has no effect.
  std::string overrides =
      R"({"num_hidden_layers": 2, "full_attention_interval": 2, "layer_types": null, )";
  overrides += FullRun() ? R"("num_experts": 32})"
                         : R"("num_experts": 4, "num_experts_per_tok": 2, "vocab_size": 512,
                              "hidden_size": 256})";

  int count = 0;
  for (const auto& file : std::filesystem::directory_iterator(*configs)) {
    const std::string name = file.path().string();
    if (name.ends_with("hf_quant_config.json")) continue;
    SCOPED_TRACE(name);
    const TempDir folder;
    std::filesystem::copy(name, folder.path() / "config.json");
    const std::string side = name.substr(0, name.rfind("config.json")) + "hf_quant_config.json";
    if (std::filesystem::exists(side)) {
      std::filesystem::copy(side, folder.path() / "hf_quant_config.json");
    }
    ExpectToGenerate(*Load(
        folder.path(), {.dummy_weights = true, .hf_overrides = overrides, .max_batch_tokens = 16}));
    ++count;
  }
  EXPECT_GT(count, 0);
}

TEST(Start, NamesAnOptionOutOfRange) {
  const ModelCopy model("qwen3");
  EXPECT_THAT(LoadRefusal(model, {.threads = 0}), HasSubstr("--threads is 0"));
  EXPECT_THAT(LoadRefusal(model, {.max_batch_tokens = -1}), HasSubstr("batched-tokens is -1"));
  EXPECT_THAT(LoadRefusal(model, {.block_size = 0}), HasSubstr("--block-size is 0"));
  EXPECT_THAT(LoadRefusal(model, {.memory_utilization = 1.5}), HasSubstr("utilization is 1.5"));
}

TEST(Start, ToleratesTheHeadOfATiedModel) {
  EXPECT_EQ(LoadRefusal(ModelCopy("qwen2", R"({"tie_word_embeddings": true})")), "(accepted)");
}

TEST(Start, RefusesTheLargestConfigFromItsSizes) {
  const ModelCopy model("qwen3", R"({"num_hidden_layers": 1024, "hidden_size": 1048576,
      "intermediate_size": 1048576, "vocab_size": 4194304, "layer_types": null})");
  EXPECT_THAT(LoadRefusal(model, {.dummy_weights = true}),
              AllOf(HasSubstr("TiB"), HasSubstr("--quantization")));
}

TEST(Start, ReportsTheModelAndItsCache) {
  const ExecutorInfo info = Load(Fixture("models/qwen2"), {.block_size = 20})->info();
  EXPECT_EQ(info.vocab_size, 512);
  EXPECT_EQ(info.max_model_len, 2048);
  EXPECT_EQ(info.cache.block_size, 32);
  EXPECT_EQ(info.cache.blocks, 128);
}

TEST(Start, RopeScalingLengthensTheContext) {
  const auto length = [](const char* edits) {
    return Load(ModelCopy("qwen2", edits).path(), {.blocks = 1024})->info().max_model_len;
  };
  EXPECT_EQ(length(R"({"rope_scaling": {"type": "linear", "factor": 2}})"), 4096);
  EXPECT_EQ(length(R"({"rope_scaling": {"type": "yarn", "factor": 3,
                       "original_max_position_embeddings": 1024}})"),
            3072);
}

TEST(Start, TheContextChoosesLongRopesFactorsForEveryPosition) {
  const std::vector<TokenId> tokens = ReadExpected("phi3").tokens;
  const auto score = [&](std::optional<int> length) {
    const auto runner = Load(Fixture("models/phi3"), {.max_model_len = length, .blocks = 1024});
    EXPECT_EQ(runner->info().max_model_len, length.value_or(2048));
    return Score(*runner, std::span(tokens).first(8)).back().scores.value().logprob;
  };
  EXPECT_EQ(score(std::nullopt), score(100));
  EXPECT_NE(score(2048), score(2049));
  EXPECT_EQ(score(2049), score(8192));
}

std::string FingerprintOf(const ModelCopy& model, const ExecutorOptions& options = {}) {
  return Load(model.path(), options)->info().fingerprint;
}

TEST(Fingerprint, IgnoresWhatCannotChangeAReply) {
  const std::string plain = FingerprintOf(ModelCopy("qwen3"));
  EXPECT_THAT(plain, testing::MatchesRegex("fp_[0-9a-f]{12}"));
  EXPECT_EQ(plain, FingerprintOf(ModelCopy("qwen3"), {.threads = 1,
                                                      .isa = cpu::Isa::kScalar,
                                                      .max_model_len = 100,
                                                      .max_batch_tokens = 7,
                                                      .block_size = 64,
                                                      .blocks = 9}));
}

TEST(Fingerprint, FollowsAllThatCan) {
  const ModelCopy model("qwen3");
  const std::string plain = FingerprintOf(model);
  for (const ExecutorOptions& options :
       std::vector<ExecutorOptions>{{.dtype = DType::kFloat32, .kv_cache_dtype = DType::kBFloat16},
                                    {.kv_cache_dtype = DType::kFloat16},
                                    {.quantization = Quantization::kInt8},
                                    {.dummy_weights = true},
                                    {.hf_overrides = R"({"rms_norm_eps": 1e-5})"}}) {
    EXPECT_NE(FingerprintOf(model, options), plain);
  }
  EXPECT_NE(FingerprintOf(ModelCopy("qwen3", R"({"rms_norm_eps": 1e-5})")), plain);
  model.EditTensor("model.layers.1.mlp.up_proj.weight", [](std::span<char> b) { b[0] ^= 1; });
  EXPECT_NE(FingerprintOf(model), plain);
}

TEST(Start, TakesTheDTypeFromTheConfigOrElseTheWeights) {
  const auto defaults_to = [](const ModelCopy& model, DType dtype) {
    return FingerprintOf(model) == FingerprintOf(model, {.dtype = dtype, .kv_cache_dtype = dtype});
  };
  EXPECT_TRUE(defaults_to(ModelCopy("llama"), DType::kFloat32));
  EXPECT_TRUE(defaults_to(ModelCopy("qwen2", R"({"dtype": null})"), DType::kFloat16));
  EXPECT_TRUE(defaults_to(ModelCopy("qwen2", R"({"dtype": null, "torch_dtype": "bfloat16"})"),
                          DType::kBFloat16));
}

// A block takes 1 MiB, and a request of the full length 2 GiB.
const MemoryNeeds kNeeds{
    .weight_bytes = 7 * kGiB, .scratch_bytes = kGiB, .kv_block_bytes = 1 << 20, .positions = 32768};

MemoryPlan Plan(const ExecutorOptions& options, int available_gib) {
  return PlanMemory(kNeeds, options, {.total = 512 * kGiB, .available = available_gib * kGiB});
}

std::string PlanRefusal(const ExecutorOptions& options, int available_gib) {
  return Refusal([&] { Plan(options, available_gib); });
}

TEST(MemoryPlan, TakesTheFirstSizeThatIsGiven) {
  EXPECT_EQ(Plan({.blocks = 3000, .kv_cache_bytes = 20 * kGiB}, 100).cache.blocks, 3000);
  EXPECT_EQ(Plan({.kv_cache_bytes = 20 * kGiB, .memory_utilization = 0.1}, 100).cache.blocks,
            20480);
  EXPECT_EQ(Plan({.memory_utilization = 0.5}, 22).cache.blocks, 3072);
}

TEST(MemoryPlan, LeavesALargeMachineToOthersByDefault) {
  EXPECT_EQ(Plan({}, 500).cache.blocks, 4 * 2048);
  EXPECT_EQ(Plan({.max_model_len = 100}, 500).cache.blocks, 4096);
}

TEST(MemoryPlan, ShortensOnlyAContextThatWasNotAskedFor) {
  EXPECT_EQ(Plan({.kv_cache_bytes = kGiB}, 100).max_model_len, 16384);
  EXPECT_EQ(PlanRefusal({.max_model_len = 32768, .kv_cache_bytes = kGiB}, 100),
            "The KV cache holds 16384 tokens, but one request may need 32768. Raise "
            "--kv-cache-memory-bytes to 2147483648, or lower --max-model-len to 16384.");
  EXPECT_THAT(PlanRefusal({.max_model_len = 32768}, 10),
              AllOf(HasSubstr("--gpu-memory-utilization"), HasSubstr("--max-model-len to 16384")));
  EXPECT_THAT(PlanRefusal({.kv_cache_bytes = 5}, 100), HasSubstr("holds 0 tokens"));
}

TEST(MemoryPlan, RefusesWhatDoesNotFit) {
  EXPECT_THAT(PlanRefusal({}, 6),
              AllOf(HasSubstr("weights need 7.00 GiB"), HasSubstr("6.00 GiB of memory"),
                    HasSubstr("--quantization int8")));
  EXPECT_THAT(PlanRefusal({.memory_utilization = 1}, 8), HasSubstr("--max-num-batched-tokens"));
  EXPECT_THAT(PlanRefusal({.kv_cache_bytes = 3 * kGiB}, 10),
              HasSubstr("Lower --kv-cache-memory-bytes to 2147483648"));
}

TEST(MemoryPlan, CountsOnlyTheBlocksThatAWindowHolds) {
  MemoryNeeds needs = kNeeds;
  needs.windows = {0, 128};
  const MemoryPlan plan = PlanMemory(needs, {.blocks = 109}, {.available = 100 * kGiB});
  EXPECT_EQ(plan.max_model_len, 1600);  // The window takes nine.
}

// A slot takes 64 MiB.
MemoryPlan PlanHybrid(const ExecutorOptions& options, int available_gib) {
  MemoryNeeds needs = kNeeds;
  needs.state_bytes = kGiB / 16;
  return PlanMemory(needs, options, {.available = available_gib * kGiB});
}

TEST(MemoryPlan, SharesItsBudgetBetweenBlocksAndRecurrentState) {
  const auto split = [](const ExecutorOptions& options, int available_gib) {
    const CacheLayout cache = PlanHybrid(options, available_gib).cache;
    return std::pair(cache.blocks, cache.state_slots);
  };
  EXPECT_EQ(Plan({}, 500).cache.state_slots, 0);
  EXPECT_EQ(split({}, 500), std::pair(8192, 256 + 32));
  EXPECT_EQ(split({.memory_utilization = 1}, 28), std::pair(8192, 192));
  EXPECT_EQ(split({.memory_utilization = 1}, 11), std::pair(1536, 24));
  EXPECT_EQ(split({.max_model_len = 32768, .memory_utilization = 1}, 11), std::pair(2048, 16));
  EXPECT_EQ(split({.max_num_seqs = 16, .kv_cache_bytes = 10 * kGiB}, 500), std::pair(7168, 48));
  EXPECT_EQ(split({.blocks = 2944}, 11), std::pair(2944, 2));
}

TEST(MemoryPlan, AdvisesASizeThatHasRoomForRecurrentState) {
  constexpr std::int64_t kEnough = 2 * kGiB + kGiB / 8;
  const auto refusal = [](const ExecutorOptions& options) {
    return Refusal([&] { PlanHybrid(options, 11); });
  };
  EXPECT_THAT(refusal({.max_model_len = 32768, .kv_cache_bytes = kEnough - 1}),
              HasSubstr("-bytes to " + std::to_string(kEnough)));
  EXPECT_EQ(refusal({.max_model_len = 32768, .kv_cache_bytes = kEnough}), "(accepted)");
  EXPECT_THAT(refusal({.blocks = 2945}), HasSubstr("-override to 2944"));
}

TEST(MemoryPlan, ExceedsTheModelsContextOnlyWithLeave) {
  constexpr const char* kLeave = "VLLM_ALLOW_LONG_MAX_MODEL_LEN";
  for (const char* yes : {"1", "True"}) {
    setenv(kLeave, yes, 1);
    EXPECT_EQ(Plan({.max_model_len = 40000}, 100).max_model_len, 40000);
  }
  for (const char* no : {"0", "off"}) {
    setenv(kLeave, no, 1);
    EXPECT_THAT(PlanRefusal({.max_model_len = 40000}, 100),
                AllOf(HasSubstr("is 40000"), HasSubstr("allows 32768"), HasSubstr(kLeave)));
  }
  unsetenv(kLeave);
}

}  // namespace
}  // namespace lockstep::test
