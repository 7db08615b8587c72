// What the models compute, seen through the Runner interface.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>
#include <gtest/gtest.h>

#include "base/json.h"
#include "models/harness.h"
#include "support/tiny_models.h"

namespace lockstep::test {
namespace {

constexpr double kTolerance = 1e-4;
const ExecutorOptions kFloat32{.dtype = DType::kFloat32};

std::string CaseName(const testing::TestParamInfo<std::string>& info) { return info.param; }

double ErrorOf(const ModelCopy& model, const Expected& expected) {
  // LongRoPE goes by the prompt's length in transformers, and by the context's here.
  const ExecutorOptions options{.dtype = DType::kFloat32, .max_model_len = Count(expected.tokens)};
  return LargestError(Score(*Load(model.path(), options), expected.tokens), expected);
}

using Reference = testing::TestWithParam<std::string>;

TEST_P(Reference, AgreesWithTransformers) {
  const Expected expected = ReadExpected(GetParam());
  const double error = ErrorOf(ModelCopy(expected.model, expected.config_edits), expected);
  fmt::print("{}: largest error {:.1e}\n", GetParam(), error);
  EXPECT_LT(error, kTolerance);
}

INSTANTIATE_TEST_SUITE_P(Tiny, Reference, testing::ValuesIn(TinyCases()), CaseName);

TEST(Tolerance, IsMissedWithoutLlama3Scaling) {
  const ModelCopy model("llama", R"({"rope_scaling": {"type": "default"}})");
  EXPECT_GT(ErrorOf(model, ReadExpected("llama")), 100 * kTolerance);
}

TEST(Tolerance, IsMissedWithAWrongHeadMapping) {
  // Each query head gets another group's keys and values.
  const ModelCopy model("qwen3");
  for (const std::string name : {"k_proj", "v_proj"}) {
    model.EditTensor("model.layers.1.self_attn." + name + ".weight", [](std::span<char> bytes) {
      constexpr int kKvHeads = 3;
      std::ranges::rotate(bytes, bytes.begin() + std::ssize(bytes) / kKvHeads);
    });
  }
  EXPECT_GT(ErrorOf(model, ReadExpected("qwen3")), 100 * kTolerance);
}

TEST(Tolerance, IsMissedWithAWrongWindowClampOrRouting) {
  for (const auto& [name, edits] : {std::pair{"gpt_oss", R"({"sliding_window": 25})"},
                                    {"gpt_oss", R"({"swiglu_limit": 8})"},
                                    {"qwen3_next", R"({"num_experts_per_tok": 4})"}}) {
    EXPECT_GT(ErrorOf(ModelCopy(name, edits), ReadExpected(name)), 100 * kTolerance) << edits;
  }
}

TEST(Rope, AgreesWithTransformersAtTheEndOfTheContext) {
  // torch's float32 pow misrounds a few frequencies, and a far position multiplies that last bit.
  // So the frequencies are compared by themselves, and the angles on equal frequencies.
  const std::vector<RopeError> errors = RopeErrors();
  ASSERT_EQ(errors.size(), 5);
  for (const auto& [frequency, angle] : errors) {
    fmt::print("RoPE: largest error {:.1e} in a frequency, {:.1e} after it\n", frequency, angle);
    EXPECT_LT(frequency, 0x1p-22);
    EXPECT_LT(angle, 1e-6);
  }
}

class Family : public testing::TestWithParam<std::string> {
 protected:
  const std::filesystem::path folder = Fixture("models/" + GetParam());
  const Expected expected = ReadExpected(GetParam());
  const std::vector<TokenId>& tokens = expected.tokens;
};

using Rotary = Family;

TEST_P(Rotary, MissesTheToleranceWithAWrongRopeBase) {
  Json config = ReadJsonFile(folder / "config.json");
  Json& rope =
      (config.contains("text_config") ? config["text_config"] : config).at("rope_parameters");
  (rope.contains("full_attention") ? rope["full_attention"] : rope).at("rope_theta") = 500000;
  const ModelCopy model(GetParam(), DumpJson(config));
  EXPECT_GT(ErrorOf(model, expected), 100 * kTolerance);
}

INSTANTIATE_TEST_SUITE_P(Tiny, Rotary,
                         testing::Values("llama", "qwen2", "qwen3", "qwen3_moe", "qwen3_next",
                                         "qwen3_5", "qwen3_5_moe", "gpt_oss", "gemma3"),
                         CaseName);

TEST_P(Family, LosesLessInBFloat16ThanTransformersAndMoreWithFewerBits) {
  const auto exact = Score(*Load(folder, kFloat32), tokens);
  const auto kl = [&](Quantization quantization) {
    const ExecutorOptions options{.dtype = DType::kBFloat16, .quantization = quantization};
    return MedianKl(exact, Score(*Load(folder, options), tokens));
  };
  const double int8 = kl(Quantization::kInt8);
  EXPECT_LT(kl(Quantization::kNone), expected.bfloat16_kl);
  EXPECT_GT(kl(Quantization::kInt4), 10 * int8);
}

// Without experts or recurrences, errors are small and simply add up.
using Dense = Family;

TEST_P(Dense, StaysCloseInNarrowTypes) {
  const auto exact = Score(*Load(folder, kFloat32), tokens);
  const auto kl = [&](const ExecutorOptions& options) {
    return MeanKl(exact, Score(*Load(folder, options), tokens));
  };
  const double int8 = kl({.quantization = Quantization::kInt8});
  const double int4 = kl({.quantization = Quantization::kInt4});
  // An error of relative size e in logits of deviation 1 costs about e^2 / 2, and a dozen products
  // add theirs up. Each has an e near 0.002 in bfloat16, 0.008 in int8 and 0.09 in int4.
  EXPECT_LT(std::abs(kl({})), 1e-4);
  EXPECT_LT(int8, 1e-3);
  EXPECT_LT(int4, 1e-1);
  EXPECT_GT(int8, 1e-6);
  EXPECT_GT(int4, 10 * int8);
}

INSTANTIATE_TEST_SUITE_P(Tiny, Dense, testing::Values("llama", "qwen2", "qwen3"), CaseName);

TEST_P(Family, ChunksAndCompanyChangeNoBit) {
  const int length = Count(tokens);
  const std::vector<TokenId> others(tokens.rbegin(), tokens.rend());
  for (const Quantization quantization : {Quantization::kNone, Quantization::kInt4}) {
    const auto plain = Load(folder, {.quantization = quantization, .threads = 1});
    const auto whole = plain->Run({.entries = {ScoringEntry(*plain, tokens, 0, length, 5)}}).at(0);

    const auto busy = Load(folder, {.quantization = quantization, .block_size = 32});
    std::vector<Sample> chunked;
    for (int start = 0, size = 1; start < length; start += size, size = size * 3 % 47) {
      const int end = std::min(start + size, length);
      BatchEntry neighbour = ScoringEntry(*busy, others, start, end, 0, 64);
      neighbour.samples.resize(neighbour.samples.size() / 2);
      const BatchResult result =
          busy->Run({.entries = {neighbour, ScoringEntry(*busy, tokens, start, end, 5, 3)}});
      ASSERT_EQ(result.at(0).size(), neighbour.samples.size());
      chunked.insert(chunked.end(), result.at(1).begin(), result.at(1).end());
    }
    ASSERT_EQ(Count(whole), length - 1);
    EXPECT_TRUE(chunked == whole);
  }
}

TEST_P(Family, RowsThatAreNotSampledStillFillTheCache) {
  const auto runner = Load(folder);
  const auto all = runner->Run({.entries = {ScoringEntry(*runner, tokens, 0, 60, 5)}}).at(0);

  BatchEntry first = ScoringEntry(*runner, tokens, 0, 40, 5, 10);
  first.samples.clear();
  EXPECT_TRUE(runner->Run({.entries = {first}}).at(0).empty());
  BatchEntry second = ScoringEntry(*runner, tokens, 40, 60, 5, 10);
  second.first_sampled_row = 17;
  second.samples = {second.samples[17], second.samples[18]};
  EXPECT_EQ(runner->Run({.entries = {second}}).at(0), std::vector({all.at(57), all.at(58)}));
}

TEST_P(Family, RunsOnDummyWeightsFromTheConfigAlone) {
  const TempDir bare;
  std::filesystem::copy(folder / "config.json", bare.path());
  const auto samples = Score(*Load(bare.path(), {.dummy_weights = true}), tokens);
  EXPECT_TRUE(samples == Score(*Load(folder, {.dummy_weights = true, .threads = 1}), tokens));
  for (const Sample& sample : samples) {
    // Neither flat nor saturated.
    const std::vector<TokenValue>& top = sample.scores.value().top;
    EXPECT_GT(top.front().value - top.back().value, 2);
    EXPECT_LT(top.front().value - top.back().value, 20);
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, Family, testing::ValuesIn(TinyFamilies()), CaseName);

class Hybrid : public Family {
 protected:
  static constexpr int kOther = 64;  // The blocks and the slot of a second sequence.

  BatchEntry Entry(int start, int end, int first_block = 0) const {
    return ScoringEntry(*runner, tokens, start, end, 5, first_block);
  }

  std::vector<Sample> Whole(int start, int end) const {
    return {whole.begin() + start, whole.begin() + end};
  }

  // The scores of the tokens from `start` on, in the first sequence's blocks.
  std::vector<Sample> Resume(StateId snapshot, int start, int end) {
    BatchEntry entry = Entry(start, end);
    entry.state = {.slot = StateId{1}, .snapshot = snapshot};
    return runner->Run({.entries = {entry}}).at(0);
  }

  const std::unique_ptr<Runner> runner = Load(folder);
  const std::vector<Sample> whole = runner->Run({.entries = {Entry(0, 120, 30)}}).at(0);
};

TEST_P(Hybrid, ReplayingAcceptedDraftsChangesNoBit) {
  for (int start = 0, step = 0; start < 100; ++step) {
    // Two sequences that draft different numbers of tokens, and accept as many.
    const int committed = 1 + step % 2 * (step % 7);
    const int accepted = step % 5;
    const int end = start + committed + accepted;
    Batch batch;
    std::vector<StateReplay> replays;
    for (const auto& [first_block, rejected] : {std::pair{0, step % 3}, {kOther, step % 4}}) {
      BatchEntry& entry = batch.entries.emplace_back(Entry(start, end, first_block));
      entry.tokens.insert(entry.tokens.end(), rejected, TokenId{7});
      entry.tables = Entry(start, end + rejected, first_block).tables;
      entry.drafts = accepted + rejected;
      if (accepted > 0) replays.push_back({.slot = entry.state->slot, .rows = accepted});
    }
    ASSERT_TRUE(runner->Run(batch) == BatchResult(2, Whole(start, end))) << "from " << start;
    runner->Replay(replays);
    start = end;
  }
}

TEST_P(Hybrid, SnapshotsResumeWhereTheyWereTaken) {
  BatchEntry entry = Entry(0, 60);
  entry.drafts = 10;
  entry.state->saves = {{2, StateId{2}}, {32, StateId{3}}, {50, StateId{4}}};
  runner->Run({.entries = {entry}});
  runner->Replay(std::vector<StateReplay>{{StateId{0}, 8, {{1, StateId{5}}, {8, StateId{6}}}}});

  // The third is used twice, since starting from a snapshot must leave it as it was.
  for (const auto& [slot, position] :
       {std::pair{2, 2}, {3, 32}, {4, 50}, {4, 50}, {5, 51}, {6, 58}, {0, 58}}) {
    EXPECT_TRUE(Resume(StateId{slot}, position, 80) == Whole(position, 80)) << "slot " << slot;
  }
  EXPECT_FALSE(Resume(StateId{4}, 51, 80) == Whole(51, 80));
}

INSTANTIATE_TEST_SUITE_P(Tiny, Hybrid, testing::Values("qwen3_next", "qwen3_5", "qwen3_5_moe"),
                         CaseName);

using NanToken = Family;

TEST_P(NanToken, ReachesNoOtherRequestAndNoEarlierRow) {
  constexpr int kRowBytes = 64 * 2;
  constexpr TokenId kNan{511};  // No prompt has it.
  const ModelCopy model(GetParam());
  model.EditTensor(GetParam() == "qwen3_5_moe" ? "model.language_model.embed_tokens.weight"
                                               : "model.embed_tokens.weight",
                   [](std::span<char> bytes) { std::ranges::fill(bytes.last(kRowBytes), '\xFF'); });
  const auto runner = Load(model.path());
  const auto entry = [&](int start, int end, int first_block) {
    return ScoringEntry(*runner, tokens, start, end, 5, first_block);
  };
  const auto alone = runner->Run({.entries = {entry(0, 60, 30)}}).at(0);

  Batch batch{.entries = {entry(0, 40, 0), entry(0, 40, 64)}};
  batch.entries[0].tokens[36] = kNan;
  batch.entries[0].drafts = 4;
  const BatchResult result = runner->Run(batch);
  EXPECT_EQ(result[0][39].status, SampleStatus::kNotFinite);
  EXPECT_TRUE(std::equal(alone.begin(), alone.begin() + 36, result[0].begin()));
  EXPECT_TRUE(std::equal(alone.begin(), alone.begin() + 40, result[1].begin()));
  // As a rejected draft, it leaves no trace.
  EXPECT_TRUE(runner->Run({.entries = {entry(36, 60, 0)}}).at(0) ==
              std::vector(alone.begin() + 36, alone.end()));
}

INSTANTIATE_TEST_SUITE_P(Tiny, NanToken,
                         testing::Values("qwen3_moe", "qwen3_next", "qwen3_5_moe", "gpt_oss"),
                         CaseName);

TEST(Runner, FillsABatchToItsLimit) {
  const std::vector<TokenId> tokens = ReadExpected("qwen3").tokens;
  const auto roomy = Score(*Load(Fixture("models/qwen3")), tokens);
  for (const int rows : {1, 70}) {
    const auto tight = Load(Fixture("models/qwen3"), {.max_batch_tokens = rows});
    const auto samples = tight->Run({.entries = {ScoringEntry(*tight, tokens, 0, rows, 512)}});
    EXPECT_TRUE(samples.at(0) == std::vector(roomy.begin(), roomy.begin() + rows));
  }
}

TEST(Runner, PoisonsStaleSlotsOnlyWhenAsked) {
  const std::vector<TokenId> tokens = ReadExpected("qwen3").tokens;
  const auto status_after_trimming = [&](bool poison, int first_slot) {
    const auto runner = Load(Fixture("models/qwen3"), {.poison_stale_slots = poison});
    runner->Run({.entries = {ScoringEntry(*runner, tokens, 0, 12, 0)}});
    const Batch next{.stale = {{BlockId{0}, first_slot}},
                     .entries = {ScoringEntry(*runner, tokens, 8, 9, 0)}};
    return runner->Run(next).at(0).at(0).status;
  };
  EXPECT_EQ(status_after_trimming(true, 8), SampleStatus::kOk);
  EXPECT_EQ(status_after_trimming(true, 7), SampleStatus::kNotFinite);
  EXPECT_EQ(status_after_trimming(false, 7), SampleStatus::kOk);
}

class RealWeights : public testing::Test {
 protected:
  void SetUp() override {
    if (!RealModel()) GTEST_SKIP() << "set LOCKSTEP_TEST_MODEL to run on real weights";
  }

  const Expected expected = ReadExpected("real_model");
};

TEST_F(RealWeights, GiveTheGreedyReplyOfTransformers) {
  const auto runner = Load(*RealModel(), kFloat32);
  std::vector<TokenId> tokens = expected.prompt;
  std::vector<TokenId> reply;
  for (int start = 0; reply.size() < expected.reply.size(); start = Count(tokens) - 1) {
    BatchEntry entry = ScoringEntry(*runner, tokens, start, Count(tokens), 0);
    entry.first_sampled_row = Count(entry.tokens) - 1;
    entry.samples = {SampleSpec{}};
    reply.push_back(runner->Run({.entries = {entry}}).at(0).at(0).token);
    tokens.push_back(reply.back());
  }
  EXPECT_EQ(reply, expected.reply);
}

TEST_F(RealWeights, AgreeWithTransformersAndStayCloseInNarrowTypes) {
  const int stride = FullRun() ? 1 : 8;  // Ranking a whole vocabulary is the slow part.
  const auto exact = Score(*Load(*RealModel(), kFloat32), expected.tokens, stride);
  const double error = LargestError(exact, expected);
  fmt::print("float32: largest error {:.1e} at {} positions\n", error, exact.size());
  EXPECT_LT(error, 1e-3);

  const auto kl = [&](const char* name, Quantization quantization) {
    const auto runner = Load(*RealModel(), {.quantization = quantization});
    const double mean = MeanKl(exact, Score(*runner, expected.tokens, stride));
    fmt::print("{}: mean KL divergence {:.2e} at {} positions\n", name, mean,
               CeilDiv(Count(exact), stride));
    return mean;
  };
  EXPECT_LT(kl("bfloat16", Quantization::kNone), 1e-3);
  EXPECT_LT(kl("int8", Quantization::kInt8), 1e-2);
  EXPECT_LT(kl("int4", Quantization::kInt4), 0.3);
}

}  // namespace
}  // namespace lockstep::test
