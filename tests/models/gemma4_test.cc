// What sets Gemma 4 apart, beyond its agreement with transformers.

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <string>
#include <vector>

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint_folder.h"
#include "models/harness.h"
#include "models/model.h"
#include "models/registry.h"
#include "ops/cpu/cpu_ops.h"

namespace lockstep::test {
namespace {

// A published size. Every sixth layer has full attention.
struct PublishedGemma {
  int layers = 0;
  int shared_layers = 0;
  int kv_heads = 0;
  int global_kv_heads = 0;
  int window = 0;

  static bool IsFull(int layer) { return (layer + 1) % 6 == 0; }

  // The bfloat16 keys and values that its layers read at the end of a context.
  std::int64_t NeededBytes(int length) const {
    std::int64_t numbers = 0;
    for (int i = 0; i < layers - shared_layers; ++i) {
      numbers += IsFull(i) ? std::int64_t{length} * global_kv_heads * 512
                           : std::int64_t{std::min(length, window)} * kv_heads * 256;
    }
    return 2 * numbers * SizeOf(DType::kBFloat16);
  }

  // The bytes of the blocks that such a context holds, over those.
  double Excess(int length) const {
    Json config = {{"num_hidden_layers", layers},
                   {"num_kv_shared_layers", shared_layers},
                   {"num_attention_heads", 32},
                   {"num_key_value_heads", kv_heads},
                   {"num_global_key_value_heads", global_kv_heads},
                   {"head_dim", 256},
                   {"sliding_window", window},
                   {"per_layer_config", nullptr},
                   {"layer_types", Json::array()}};
    for (int i = 0; i < layers; ++i) {
      config["layer_types"].push_back(IsFull(i) ? "full_attention" : "sliding_attention");
    }
    const Architecture architecture =
        ReadArchitecture(CheckpointFolder(Fixture("models/gemma4_moe")), DumpJson(config));
    const auto ops = cpu::CreateCpuOps({});
    const auto tensors = CreateRandomTensors(DType::kBFloat16, architecture.quantization);
    SizingLoader sizer(*ops, *tensors, Quantization::kNone);
    const Model model = BuildBody(architecture.blueprint, sizer);
    const std::int64_t taken =
        CacheLayout{.windows = model.windows}.BlocksFor(length) * SharedBlockBytes(model.kv);
    return static_cast<double>(taken) / static_cast<double>(NeededBytes(length));
  }
};

TEST(Gemma4, ItsCacheTakesWithinATenthOfWhatItsLayersRead) {
  const PublishedGemma e4b{42, 18, 2, 2, 512};
  const PublishedGemma dense_31b{60, 0, 16, 4, 1024};
  const PublishedGemma experts_26b{30, 0, 8, 2, 1024};
  for (const int length : {256, 4096, 32768, 131072}) {
    SCOPED_TRACE(length);
    fmt::print("{} tokens: E4B {:.3f}, 31B {:.3f}, 26B {:.3f}\n", length, e4b.Excess(length),
               dense_31b.Excess(length), experts_26b.Excess(length));
    EXPECT_LT(e4b.Excess(length), 1.1);
    EXPECT_LT(dense_31b.Excess(length), 1.1);
    // A block of its full layers has room for two and a half of its sliding ones.
    EXPECT_LT(experts_26b.Excess(length), length >= 32768 ? 1.1 : 1.28);
  }
}

TEST(Gemma4, LayersThatOnlyReadACacheGiveTheSameBitsForTheWantedRowsAlone) {
  const std::vector<TokenId> tokens = ReadExpected("gemma4").tokens;
  const auto runner = Load(Fixture("models/gemma4"));
  const std::vector<Sample> all = Score(*runner, tokens);
  constexpr int kRows = 90;
  constexpr int kWanted = 7;
  BatchEntry entry = ScoringEntry(*runner, tokens, 0, kRows, 0);
  entry.first_sampled_row = kRows - kWanted;
  entry.samples.erase(entry.samples.begin(), entry.samples.end() - kWanted);
  const std::vector<Sample> last = runner->Run({.entries = {entry}}).front();
  ASSERT_EQ(last.size(), kWanted);
  for (int i = 0; i < kWanted; ++i)
    EXPECT_EQ(last[i].scores.value().logprob, all[kRows - kWanted + i].scores.value().logprob);
}

// The stored scales are powers of two, so they change only how the smallest numbers round. Those of
// the reading layers themselves are 16 or 32 times too large.
TEST(Gemma4, LayersThatReadAnothersFp8CacheUseItsScales) {
  const std::vector<TokenId> tokens = ReadExpected("gemma4").tokens;
  const ModelCopy model("gemma4");
  const auto score = [&](DType cache) {
    return Score(*Load(model.path(), {.dtype = DType::kFloat32, .kv_cache_dtype = cache}), tokens);
  };
  const std::vector<Sample> scaled = score(DType::kFloat8E4M3);
  for (int layer = 0; layer < 5; ++layer) {
    for (const char side : {'k', 'v'}) {
      const std::string at = fmt::format("model.language_model.layers.{}", layer);
      model.RenameTensor(fmt::format("{}.self_attn.{}_scale", at, side),
                         fmt::format("{}.elsewhere.{}_scale", at, side));
    }
  }
  const std::vector<Sample> unscaled = score(DType::kFloat8E4M3);
  EXPECT_GT(MeanKl(unscaled, scaled), 0);
  EXPECT_LT(MeanKl(unscaled, scaled), MeanKl(score(DType::kFloat32), unscaled));
}

TEST(Gemma4, NeverChoosesTheTokensThatItsGenerationConfigSuppresses) {
  const std::vector<TokenId> tokens = ReadExpected("gemma4_unified").tokens;
  const ModelCopy model("gemma4_unified");
  const auto plain = Load(model.path());
  std::ofstream(model.path() / "generation_config.json")
      << DumpJson({{"suppress_tokens", {ToIndex(tokens[5]), 511}}});
  const auto suppressing = Load(model.path());
  const std::vector<Sample> before = Score(*plain, tokens);
  const std::vector<Sample> after = Score(*suppressing, tokens);
  EXPECT_GT(before[4].scores.value().logprob, -20);
  EXPECT_LT(after[4].scores.value().logprob, -1e8);
  EXPECT_GT(after[5].scores.value().logprob, before[5].scores.value().logprob);
  EXPECT_NE(plain->info().fingerprint, suppressing->info().fingerprint);
}

TEST(Gemma4, KeysThatItCannotApplyStopTheStartByName) {
  for (const auto& [edits, cause] :
       {std::pair{R"({"use_bidirectional_attention": "all"})", "use_bidirectional_attention"},
        {R"({"attn_logit_softcapping": 50})", "attn_logit_softcapping"},
        {R"({"hidden_activation": "relu"})", "hidden_activation"},
        {R"({"per_layer_config": {"1": {"sliding_window": 9}}})", "sliding_window"},
        {R"({"per_layer_config": {"last": {}}})", "indices of layers"},
        {R"({"per_layer_config": {"1": {"num_key_value_heads": 3}}})", "must divide"},
        {R"({"per_layer_config": null, "global_head_dim": 1024})", "global_head_dim"},
        {R"({"num_kv_shared_layers": 2})", "num_kv_shared_layers"},
        {R"({"num_kv_shared_layers": 1})", "layer 1, which is to read its cache"},
        {R"({"hidden_size_per_layer_input": 8, "vocab_size_per_layer_input": 100})",
         "vocab_size_per_layer_input"}}) {
    const ModelCopy model("gemma4_moe", edits);
    EXPECT_THAT([&] { Load(model.path()); },
                testing::ThrowsMessage<ConfigError>(testing::HasSubstr(cause)))
        << edits;
  }
}

}  // namespace
}  // namespace lockstep::test
