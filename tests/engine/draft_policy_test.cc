// How long drafts get, on clocks and costs that the tests make up.

#include <algorithm>
#include <array>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "draft/calibration.h"
#include "draft/draft_length.h"
#include "draft/draft_stopper.h"
#include "rig.h"

namespace lockstep::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

const DrafterInfo kRatingHead{.method = "mtp", .max_tokens = 64, .rates_tokens = true};

// Half of the drafter's tokens are sure and right nine times in ten. The others never are.
DraftPrices PricesWith(float pass, std::vector<float> rows) {
  DraftPrices prices{
      .odds = std::vector<LevelOdds>(kConfidenceLevels), .pass = pass, .rows = std::move(rows)};
  prices.odds[LevelOfConfidence(0)] = {.share = 0.5F, .chance = 0};
  prices.odds[LevelOfConfidence(1)] = {.share = 0.5F, .chance = 0.9F};
  return prices;
}

TEST(DraftStopper, VerifiesATokenOnlyIfItsChanceIsWorthItsRow) {
  const DraftPrices prices = PricesWith(0, {0.1F, 0.1F, 0.8F});
  DraftStopper stopper(prices, std::array{10, 10});
  stopper.Rate(0, 1);
  stopper.Rate(1, 0);
  EXPECT_THAT(stopper.WorthExtending(std::array{0, 1}), ElementsAre(0));
  stopper.Rate(0, 1);
  // The next token's chance would be 0.73 at best, and its row is dear.
  EXPECT_THAT(stopper.WorthExtending(std::array{0}), IsEmpty());
  EXPECT_EQ(stopper.rating(0).worth_verifying, 2);
  EXPECT_EQ(stopper.rating(1).worth_verifying, 0);
  EXPECT_THAT(stopper.rating(1).levels, ElementsAre(LevelOfConfidence(0)));
}

TEST(DraftStopper, DraftsShareThePriceOfAPassAndEachPaysForItsOwnContext) {
  DraftPrices prices = PricesWith(0.6F, {0.1F});
  prices.key = 1e-4F;
  DraftStopper stopper(prices, std::array{10, 7500, 10});
  for (const int draft : {0, 1, 2}) stopper.Rate(draft, 1);
  // Each short context gains 0.5 x (0.81 - 0.1).
  EXPECT_THAT(stopper.WorthExtending(std::array{0, 1}), IsEmpty());
  EXPECT_THAT(stopper.WorthExtending(std::array{0, 1, 2}), ElementsAre(0, 2));
}

// A drafter that is wrong at one position in four, and has `if_right` or `if_wrong` confidence.
void DraftWithConfidence(Rig& rig, float if_right, float if_wrong, int wrong_one_in = 4) {
  rig.lookup = NoLookup;
  rig.executor.draft = [=, &rig](std::span<const DraftEntry> entries) {
    std::vector<std::vector<TokenId>> drafts(entries.size());
    std::vector<int> growing;
    for (const DraftEntry& entry : entries) growing.push_back(entry.index);
    DraftStopper* const stopper = entries.front().stopper;
    while (!growing.empty()) {
      rig.now += rig.drafting_time;
      for (const int i : growing) {
        const bool right = Mix(7, Count(entries[i].tokens) + Count(drafts[i])) % wrong_one_in != 0;
        drafts[i].push_back(right ? kConstant : TokenId{1});
        if (stopper != nullptr) stopper->Rate(i, right ? if_right : if_wrong);
      }
      std::erase_if(growing, [&](int i) { return Count(drafts[i]) == entries[i].count; });
      if (stopper != nullptr) growing = stopper->WorthExtending(growing);
    }
    return drafts;
  };
}

TEST(Speculation, ADraftEndsWhereTheDrafterIsUnsureWhateverItsConfidenceClaims) {
  const Request request = Repeat(Text(9, 1), 1000);
  Rig blind(kRoomy, {}, kMaxLength, kHead);
  DraftWithConfidence(blind, 1, 0);
  const Transcript& expected = blind.Run(request);
  ASSERT_GT(expected.usage.rejected_draft_tokens, 200);

  for (const bool is_honest : {true, false}) {
    Rig rig(kRoomy, {}, kMaxLength, kRatingHead);
    DraftWithConfidence(rig, is_honest ? 0.95F : 0.45F, is_honest ? 0.45F : 0.95F);
    const Transcript& reply = rig.Run(request);
    EXPECT_EQ(Difference(reply, expected), std::nullopt);
    EXPECT_GT(reply.usage.accepted_draft_tokens, expected.usage.accepted_draft_tokens);
    EXPECT_GT(reply.usage.rejected_draft_tokens, 0);
    EXPECT_LT(reply.usage.rejected_draft_tokens, expected.usage.rejected_draft_tokens / 4);
    EXPECT_GT(blind.now / rig.now, 1.15);
    EXPECT_GT(std::ranges::max(std::span(rig.rows).subspan(1)), 8) << "no sure draft went on";
  }
}

TEST(Speculation, ADraftModelReadsALongPromptOnlyIfTheReplyCanRepayThat) {
  const auto accepted = [](const char* method, int max_tokens) {
    const FixedCosts costs{Seconds(0.01), Seconds(0.0005), Seconds(0.001)};
    Rig rig(kRoomy, {.fixed_costs = costs}, kMaxLength, DrafterInfo{method, 15});
    rig.lookup = NoLookup;
    rig.Run(Repeat(Text(9, 1), 500));  // This uses up the drafts that a new drafter gets for free.
    return rig.Run(Repeat(Text(600, 2), max_tokens)).usage.accepted_draft_tokens;
  };
  EXPECT_EQ(accepted("draft_model", 20), 0);
  EXPECT_GT(accepted("draft_model", 400), 300);
  EXPECT_GT(accepted("self", 20), 15);
}

TEST(Speculation, AHighLimitOnAShortReplyDoesNotMakeADraftModelReadALongPrompt) {
  const FixedCosts costs{Seconds(0.01), Seconds(0.0005), Seconds(0.001)};
  constexpr int kContext = 20'000;
  Rig rig({.blocks = 2000}, {.fixed_costs = costs}, kContext, DrafterInfo{"draft_model", 15});
  rig.lookup = NoLookup;
  rig.Run(Repeat(Text(9, 1), 500));
  Request request = Repeat(Text(8000, 2), 12'000);
  request.stopping.repetition = {.max_pattern_size = 1, .min_count = 30};
  const auto usage = rig.Run(std::move(request)).usage;
  EXPECT_EQ(usage.completion_tokens, 30);
  EXPECT_EQ(usage.accepted_draft_tokens, 0);
}

Draft LongCopy(const DraftQuery& query) { return {std::vector(query.limit, kConstant), 32}; }

TEST(Speculation, ASureCopyRunsFarAndOneThatOftenBreaksDoesNot) {
  Rig sure(kRoomy);
  sure.lookup = LongCopy;
  sure.Run(Repeat(Text(9, 1), 1000));
  EXPECT_GT(std::ranges::max(sure.rows), 60);
  EXPECT_LT(Count(sure.rows), 25);

  Rig broken(kRoomy);
  broken.lookup = [](const DraftQuery& query) {
    Draft draft = LongCopy(query);
    for (int i = 0; i < query.limit; ++i) {
      if ((Count(query.tokens) + i) % 6 == 0) draft.tokens[i] = TokenId{1};
    }
    return draft;
  };
  const Usage usage = broken.Run(Repeat(Text(9, 1), 1000)).usage;
  EXPECT_GT(usage.accepted_draft_tokens, 700);
  EXPECT_GT(usage.rejected_draft_tokens, 0);
  EXPECT_LT(std::ranges::max(std::span(broken.rows).subspan(20)), 15);
}

// Returns the longest step that a request without drafts waits for, beside streams that draft.
Seconds LongestWaitBeside(Rig& rig, int streams) {
  std::vector<const Transcript*> others(streams);
  for (int i = 0; i < streams; ++i) others[i] = &rig.Add(Repeat(Text(9, i), 1000));
  Request request = NeverConstant(60);
  request.num_speculative_tokens = 0;
  const Transcript& neighbour = rig.Add(request);
  rig.Step();
  Seconds longest{};
  while (!neighbour.finish) {
    const Seconds began = rig.now;
    rig.Step();
    longest = std::max(longest, rig.now - began);
  }
  for (const Transcript* other : others) EXPECT_GT(Count(other->tokens), 100) << "too few drafts";
  return longest;
}

TEST(Speculation, LongDraftsAtMostDoubleTheTimePerTokenOfANeighbour) {
  // These are the rig's own, but for the drafter's rows, which cost it nothing.
  const EngineOptions options{.fixed_costs =
                                  FixedCosts{Seconds(0.01), Seconds(0.002), Seconds(0.001)}};
  for (const int streams : {1, 3}) {
    const double plain_step = 0.01 + 0.001 * (streams + 1);
    Rig copying(kRoomy, options);
    copying.lookup = LongCopy;
    EXPECT_NEAR(LongestWaitBeside(copying, streams).count(), 2 * plain_step - 0.0005, 0.0006);

    Rig drafting(kRoomy, options, kMaxLength, kRatingHead);
    DraftWithConfidence(drafting, 1, 0, /*wrong_one_in=*/1000);
    EXPECT_LE(LongestWaitBeside(drafting, streams).count(), 2 * plain_step);
  }
}

TEST(DraftLength, NoDraftTakesLongerThanTheRestOfTheStep) {
  const StepCost cost = StepCost::Fixed(Seconds(0.0105), Seconds(0.001));
  const DraftOffer copy{0, std::vector(64, 1.0F)};
  const auto lengths = [&](const std::vector<DraftOffer>& offers) {
    const double rows = Count(offers);
    return ChooseDraftLengths(offers, {Count(offers), cost.Predict({rows}), 999, &cost}).lengths;
  };
  EXPECT_THAT(lengths({copy}), ElementsAre(64));
  EXPECT_THAT(lengths({copy, copy}), ElementsAre(64, 64));
  EXPECT_THAT(lengths({copy, {0, {1, 1, 1}}}), ElementsAre(15, 3));
}

// Returns the length of each draft, in a step of `requests` that all have these chances.
int LengthAt(const StepCost& cost, int requests, int position, const std::vector<float>& chances) {
  StepWork plain;
  for (int i = 0; i < requests; ++i) plain.Add(position, 1, 1);
  const std::vector offers(requests, DraftOffer{position, chances});
  return ChooseDraftLengths(offers, {requests, cost.Predict(plain), 9999, &cost}).lengths.back();
}

TEST(StepCost, CountsTheExpertsThatMoreRowsWouldTouch) {
  constexpr int kHiddenRows = 128;
  const ExpertUse experts{.active = 8.0 / 128, .weight = 0.7};
  EXPECT_DOUBLE_EQ(experts.TouchedBy(2), 2 - 8.0 / 128);
  EXPECT_NEAR(experts.TouchedBy(1000), 16, 1e-9);

  const std::vector chances{0.7F, 0.49F, 0.34F, 0.24F, 0.17F};
  StepCost cost(StepCost::kFirstStep, kHiddenRows, experts);
  EXPECT_EQ(LengthAt(StepCost(StepCost::kFirstStep, kHiddenRows), 1, 100, chances), 5);
  EXPECT_EQ(LengthAt(cost, 1, 100, chances), 1);

  // From small steps alone, it learns that rows get cheap once most experts are read anyway.
  const auto truth = [&](double rows) { return Seconds(0.005 + 0.005 * experts.TouchedBy(rows)); };
  for (int step = 0; step < 300; ++step) {
    const double rows = 1 + step % 3;
    cost.Observe({.sampled_rows = rows}, truth(rows));
  }
  EXPECT_NEAR(cost.Predict({.sampled_rows = 64}) / truth(64), 1, 0.05);
  EXPECT_GE(LengthAt(cost, 24, 100, chances), 4);
  EXPECT_EQ(LengthAt(cost, 1, 100, std::vector(40, 0.99F)), 40);
}

// A GPU reads a request's cache once for all its rows.
TEST(StepCost, OnAGpuALongContextDoesNotMakeADraftsRowsDear) {
  constexpr int kRequests = 32;
  constexpr int kPosition = 16384;
  const auto after_plain_steps = [](int hidden_rows) {
    StepCost cost(StepCost::kFirstStep, hidden_rows);
    StepWork plain;
    for (int i = 0; i < kRequests; ++i) plain.Add(kPosition, 1, 1);
    for (int step = 0; step < 100; ++step) cost.Observe(plain, Seconds(0.03));
    return LengthAt(cost, kRequests, kPosition, {0.6F, 0.36F, 0.22F, 0.13F});
  };
  EXPECT_GE(after_plain_steps(128), 3);
  EXPECT_EQ(after_plain_steps(StepCost::kCpuHiddenRows), 0);
}

}  // namespace
}  // namespace lockstep::test
