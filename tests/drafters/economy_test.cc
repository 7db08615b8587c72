// What makes a drafter cheap: drafts that end early, and an output matrix that is cut short.

#include <algorithm>
#include <array>
#include <functional>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "draft/neural/neural_drafter.h"
#include "executor/drafting/confidence.h"
#include "fixtures.h"
#include "harness.h"
#include "harness/dice.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cpu/sampler.h"

namespace lockstep::test {
namespace {

// The drafter's logits are all alike, so only the noise can tell a safe token from an unsafe one.
TEST(Confidence, FollowsTheMarginAfterTheNoise) {
  constexpr int kTokens = 6;
  cpu::Sampler sampler(cpu::SupportedIsas().back());
  Dice dice(1);
  std::array<double, 2> drawn{};
  std::array<double, 2> agreed{};
  for (int position = 0; position < 4000; ++position) {
    SampleSpec spec{.temperature = 1, .seed = 5, .position = position};
    std::vector<float> model(kTokens);
    for (float& logit : model) logit = static_cast<float>(dice.Between(-100, 100)) / 100;
    const TokenId truth = sampler.Run(model, spec).token;
    AskForRivals(spec);
    std::vector<float> drafter(kTokens);
    const Sample guess = sampler.Run(drafter, spec);
    const int sure = ConfidenceOf(spec, guess) > 0.65F ? 1 : 0;
    ++drawn.at(sure);
    agreed.at(sure) += guess.token == truth ? 1 : 0;
  }
  ASSERT_GT(std::ranges::min(drawn), 500);
  EXPECT_GT(agreed[1] / drawn[1], 0.95);
  EXPECT_LT(agreed[0] / drawn[0], 0.7);
}

TEST(Confidence, OfAGreedyTokenIsItsProbabilityAndCountsOnlyAllowedRivals) {
  const auto confidence = [](SampleSpec spec) {
    AskForRivals(spec);
    std::vector<float> logits(5);
    return ConfidenceOf(spec, cpu::Sampler(cpu::SupportedIsas().back()).Run(logits, spec));
  };
  EXPECT_NEAR(confidence({}), 1.0 / 5, 1e-5);
  EXPECT_NEAR(confidence({.allowed = {TokenId{3}}, .temperature = 1}), 1, 1e-5);
  EXPECT_NEAR(JoinConfidences(0.9F, 0.5F), 0.75, 1e-6);
}

// Starts eight requests in one step, and drafts for all of them in the next.
StepResult DraftForEight(Executor& executor, const std::optional<DraftPrices>& prices) {
  const auto prompts = ReadReference("eagle3").acceptance.at("dense").prompts;
  const bool recurrent = executor.info().cache.state_slots > 0;
  Step start{.release_all = true};
  Step draft{.draft_prices = prices};
  for (int i = 0; i < 8; ++i) {
    const RequestId id{i};
    const std::uint64_t text = 7 - i;
    const std::vector<TokenId>& tokens = prompts.at(text);
    BlockTable table;
    for (int block = 0; block < 8; ++block) table.push_back(BlockId{8 * i + block});
    const SamplingOptions sampling{.temperature = 1, .seed = text};
    start.admitted.push_back({id, tokens, Count(tokens), {sampling}, {table}});
    start.spans.push_back(
        {.request = id, .committed_rows = Count(tokens) - 1, .first_sampled = Count(tokens) - 1});
    draft.drafts.push_back({.request = id, .count = 7});
    if (!recurrent) continue;
    start.spans.back().state = {.slot = StateId{i}};
    draft.drafts.back().state = StateId{i};
  }
  executor.Submit(start);
  executor.Collect();
  StepResult result;
  // A draft model reads only so much in one call.
  for (int call = 0; call < 3; ++call) {
    executor.Submit(draft);
    result = executor.Collect();
  }
  return result;
}

// Rows and recurrent states must stay with their drafts as others leave the batch.
TEST(Drafts, ThatEndEarlyAreTheBeginningsOfWholeOnes) {
  const DraftPrices prices{.odds = Calibration().Odds(), .rows = {0.15F}};
  const std::vector<std::pair<std::filesystem::path, SpeculativeConfig>> setups{
      {kDense, Pinned(DraftMethod::kEagle3, 7, DrafterFixture("eagle3"))},
      {kDense, Pinned(DraftMethod::kDspark, 7, DrafterFixture("dspark"))},
      {kDense, Pinned(DraftMethod::kDraftModel, 7, kHybrid)},
      {kHybrid, Pinned(DraftMethod::kSelf, 7)}};
  for (const auto& [target, config] : setups) {
    SCOPED_TRACE(NameOf(*config.method));
    const ServedModel model = LoadTiny(target, config);
    const StepResult whole = DraftForEight(*model.executor, std::nullopt);
    const StepResult ended = DraftForEight(*model.executor, prices);
    std::vector<int> lengths;
    for (int i = 0; i < Count(whole.drafts); ++i) {
      const std::vector<TokenId>& draft = ended.drafts.at(i);
      ASSERT_THAT(whole.drafts[i], testing::SizeIs(7));
      EXPECT_THAT(draft, testing::ElementsAreArray(std::span(whole.drafts[i]).first(draft.size())));
      EXPECT_EQ(ended.ratings.at(i).levels.size(), draft.size());
      lengths.push_back(Count(draft));
    }
    EXPECT_FALSE(std::ranges::is_sorted(lengths, std::greater())) << "none left before a later one";
  }
}

// Returns the logits of a first draft token, on random weights, after a text of one token alone.
std::vector<float> FirstLogits(const std::filesystem::path& target, const SpeculativeConfig& config,
                               int token) {
  std::vector<float> logits;
  const ServedModel model = LoadTiny(
      target, config,
      {.dtype = DType::kBFloat16, .dummy_weights = true, .observe_draft_logits = [&](auto row) {
         logits.assign(row.begin(), row.end());
       }});
  Stepper(*model.executor, std::vector(60, TokenId{token}), {.temperature = 0}).Draft(1);
  return logits;
}

TEST(OutputMatrix, IsCutWhereTheRequestsOwnTextHasFewTokens) {
  constexpr int kVocabulary = 40'000;
  constexpr int kLastBand = 36'864;
  const EditedFixture target("dense", R"({"vocab_size": 40000})");
  const SpeculativeConfig self = Pinned(DraftMethod::kSelf, 1);
  const auto computed = [&](int usual) {
    const std::vector<float> logits = FirstLogits(target.path(), self, usual);
    EXPECT_GT(logits.at(0), kAbsentLogit);
    EXPECT_GT(logits.at(kVocabulary - 1), kAbsentLogit) << "the special tokens are missing";
    return kVocabulary - std::ranges::count(logits, kAbsentLogit);
  };
  EXPECT_EQ(computed(5), 8192 + kVocabulary - kLastBand);
  EXPECT_EQ(computed(20'000), 24'576 + kVocabulary - kLastBand);
  EXPECT_EQ(computed(35'000), kVocabulary);
}

TEST(OutputMatrix, IsCutAlikeWhateverANeighboursText) {
  const EditedFixture target("dense", R"({"vocab_size": 40000})");
  const auto logits_beside = [&](int neighbours_token) {
    std::vector<std::vector<float>> rows;
    const ServedModel model = LoadTiny(
        target.path(), Pinned(DraftMethod::kSelf, 1),
        {.dtype = DType::kBFloat16, .dummy_weights = true, .observe_draft_logits = [&](auto row) {
           rows.emplace_back(row.begin(), row.end());
         }});
    Step start{.release_all = true};
    Step draft;
    for (const int i : {0, 1}) {
      const std::vector tokens(14, TokenId{i == 0 ? 5 : neighbours_token});
      start.admitted.push_back(
          {RequestId{i}, tokens, 14, {SamplingOptions{}}, {BlockTable{BlockId{i}}}});
      start.spans.push_back({.request = RequestId{i}, .committed_rows = 13, .first_sampled = 13});
      draft.drafts.push_back({.request = RequestId{i}, .count = 1});
    }
    for (const Step& step : {start, draft}) {
      model.executor->Submit(step);
      model.executor->Collect();
    }
    EXPECT_THAT(rows, testing::SizeIs(2));
    return rows.at(0);
  };
  EXPECT_EQ(logits_beside(6), logits_beside(35'000));
}

TEST(OutputMatrix, InBandsGivesTheBitsOfTheWhole) {
  constexpr int kVocabulary = 20'000;
  constexpr int kHidden = 32;
  const std::unique_ptr<Ops> ops = cpu::CreateCpuOps({.threads = 1});
  const auto tensors = CreateRandomTensors(DType::kBFloat16, {});
  DeviceLoader loader(*ops, *tensors, Quantization::kInt4);
  const auto logits_of = [&](const OutputMatrix& matrix) {
    std::vector<float> x(kHidden, 0.5F);
    std::vector<float> logits(kVocabulary);
    const IndexRange left_out = matrix.Project(*ops, {x.data(), 1, kHidden, kHidden}, kVocabulary,
                                               {logits.data(), 1, kVocabulary, kVocabulary});
    EXPECT_EQ(left_out.count, 0);
    return logits;
  };
  EXPECT_EQ(logits_of(OutputMatrix::LoadInBands(loader, loader, "head", kVocabulary, kHidden)),
            logits_of(LoadTokenMatrix(loader, "head", kVocabulary, kHidden, WeightRole::kLayer)));
}

// Only a narrowed model's output matrix is in bands.
TEST(Drafts, ADraftModelIsNarrowedOnlyIfItIsTooLargeForTheProcessorsCache) {
  const auto is_narrowed = [](const char* patch) {
    const EditedFixture model("dense", patch);
    const std::vector<float> logits =
        FirstLogits(model.path(), Pinned(DraftMethod::kDraftModel, 1, model.path()), 5);
    return std::ranges::count(logits, kAbsentLogit) > 0;
  };
  EXPECT_FALSE(is_narrowed(R"({"vocab_size": 40000})"));
  EXPECT_TRUE(is_narrowed(R"({"vocab_size": 40000, "hidden_size": 512})"));
}

}  // namespace
}  // namespace lockstep::test
