#include <cmath>
#include <functional>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "cli/check/comparison.h"
#include "cli/check/outcome.h"
#include "cli/check/report.h"
#include "cli/check/verdict.h"
#include "harness/hash_executor.h"

namespace lockstep::check {
namespace {

using test::HashExecutor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::Optional;

// A model with a drafter that is never right, and a fault of the test's choice.
class FaultyRunner final : public Runner {
 public:
  using Fault = std::function<void(const Batch&, const BatchEntry&, Sample&)>;

  explicit FaultyRunner(Fault fault) : fault_(std::move(fault)) {}

  const ExecutorInfo& info() const override { return model_.info(); }

  BatchResult Run(const Batch& batch) override {
    BatchResult result = model_.Run(batch);
    for (int i = 0; i < Count(result); ++i) {
      for (Sample& sample : result[i]) fault_(batch, batch.entries[i], sample);
    }
    return result;
  }

  std::vector<std::vector<TokenId>> Draft(std::span<const DraftEntry> entries) override {
    std::vector<std::vector<TokenId>> drafts;
    drafts.reserve(entries.size());
    for (const DraftEntry& entry : entries) drafts.emplace_back(entry.count, HashExecutor::kEos);
    return drafts;
  }

 private:
  HashExecutor model_{{.block_size = 4, .blocks = 256}, 64, DrafterInfo{"eagle3", 3}};
  Fault fault_;
};

Findings CheckWith(FaultyRunner::Fault fault) {
  std::vector<Case> cases;
  for (const int first : {1, 2, 3}) {
    cases.push_back({"case " + std::to_string(first),
                     {.prompt = {std::vector(9, TokenId{first})},
                      .sampling = {.logit_bias = {{HashExecutor::kEos, -100}}},
                      .stopping = {.max_tokens = 20},
                      .logprobs = 2}});
  }
  LocalExecutor executor(std::make_unique<FaultyRunner>(std::move(fault)));
  return RunComparison(executor, HashExecutor::vocabulary(), {}, cases, 4);
}

void NudgeOneBit(Sample& sample) {
  sample.scores->logprob = std::nextafter(sample.scores->logprob, -INFINITY);
}

std::set<std::string> FailedPasses(const Findings& findings) {
  std::set<std::string> passes;
  for (const Difference& difference : findings.differences) passes.insert(difference.pass);
  return passes;
}

TEST(Check, ASoundModelPassesAndItsUselessDrafterCannotHideByPausing) {
  const Findings findings = CheckWith([](const Batch&, const BatchEntry&, Sample&) {});
  EXPECT_THAT(findings.differences, IsEmpty());
  EXPECT_THAT(TextReport(findings), HasSubstr("All 18 replies"));  // 3 + 2 * 4 + 3 + 4.
  EXPECT_FALSE(findings.lookups.drafts.by_method.contains("eagle3"));

  // Of 20 tokens, the first comes from the prompt and the last leaves no room for a draft.
  const DraftTally& drafts = findings.pinned.drafts;
  ASSERT_EQ(drafts.by_position.size(), 3);
  EXPECT_EQ(drafts.by_position[0].drafted, 3 * 18);
  EXPECT_EQ(drafts.by_position[2].drafted, 3 * 16);
  EXPECT_EQ(drafts.mean_length(), 1);
  EXPECT_EQ(Judge(findings).rating, "broken");
}

TEST(Check, FindsOneBitThatVerificationChanges) {
  const Findings findings = CheckWith([](const Batch&, const BatchEntry& entry, Sample& sample) {
    if (entry.drafts > 0) NudgeOneBit(sample);
  });
  EXPECT_THAT(FailedPasses(findings), testing::IsSupersetOf({"alone", "pinned"}));
  EXPECT_THAT(FailedPasses(findings), Not(testing::Contains("under load, plainly")));
  EXPECT_THAT(TextReport(findings), HasSubstr("FAILED"));
  EXPECT_THAT(TextReport(findings), HasSubstr("case 2 (pinned): token 2 has the log-probability"));
  EXPECT_THAT(JsonReport(findings),
              HasSubstr(R"("equal":false,"differences":[{"prompt":"case 1")"));
  EXPECT_THAT(Judge(findings).text, HasSubstr("Do not serve"));
}

TEST(Check, FindsOneBitThatBatchingChanges) {
  const Findings findings = CheckWith([](const Batch& batch, const BatchEntry&, Sample& sample) {
    if (batch.entries.size() > 1) NudgeOneBit(sample);
  });
  EXPECT_THAT(FailedPasses(findings), ElementsAre("pinned", "under load", "under load, plainly"));
}

TEST(Check, RepliesThatFailAlikeAreNotEqual) {
  const Findings findings = CheckWith(
      [](const Batch&, const BatchEntry&, Sample&) { throw std::runtime_error("no power"); });
  EXPECT_EQ(findings.differences.size(), 18);
  EXPECT_THAT(TextReport(findings), HasSubstr("no power"));
}

TEST(FindDifference, NamesEachPartOfThePromise) {
  const TokenScores scores{.logprob = 0, .rank = 1, .top = {{TokenId{7}, 0}}};
  const Update plain{.prompt_scores = {scores},
                     .tokens = {{TokenId{7}, scores}, {TokenId{7}, scores}},
                     .text = "aa",
                     .finish = Finish{}};
  const auto after = [&](const std::function<void(Update&)>& change) {
    Update actual = plain;
    change(actual);
    return FindDifference(actual, plain);
  };
  const auto says = [](const char* text) { return Optional(HasSubstr(text)); };
  EXPECT_EQ(after([](Update& u) { u.tokens[0].drafted = true; }), std::nullopt);
  EXPECT_THAT(after([](Update& u) { u.tokens[1].token = {}; }), says("token 2 is id 0, not 7"));
  EXPECT_THAT(after([](Update& u) { u.tokens[0].scores->logprob = -0.0F; }), says("token 1 has"));
  EXPECT_THAT(after([](Update& u) { u.tokens[0].scores->top[0].value = -1; }), says("alternat"));
  EXPECT_THAT(after([](Update& u) { u.prompt_scores[0].rank = 2; }), says("prompt token 1"));
  EXPECT_THAT(after([](Update& u) { u.tokens.pop_back(); }), says("1 tokens, not 2"));
  EXPECT_THAT(after([](Update& u) { u.text = "a"; }), says("text"));
  EXPECT_THAT(after([](Update& u) { u.finish->stop_reason = "a"; }), says("ended"));
}

Timing TimedAt(double speed_up, int tokens = 500) {
  return {.tokens = tokens, .plain = Seconds(speed_up), .configured = Seconds(1)};
}

Findings Measured(int right, int drafts, double speed_up = 2) {
  Findings findings{.speculates = true, .drafter = "mtp"};
  for (int i = 0; i < drafts; ++i) findings.pinned.drafts.Add({2, i < right ? 1 : 0, "mtp"});
  findings.alone.timing = TimedAt(speed_up);
  return findings;
}

TEST(Judge, RatesByFirstTokensOnceThereAreEnough) {
  EXPECT_EQ(Judge(Measured(49, 49)).rating, "unknown");
  EXPECT_EQ(Judge(Measured(9, 100)).rating, "broken");
  EXPECT_EQ(Judge(Measured(39, 100)).rating, "weak");
  const Verdict good = Judge(Measured(60, 100));
  EXPECT_EQ(good.rating, "good");
  EXPECT_THAT(good.text, HasSubstr("yielded 1.60 tokens"));
  EXPECT_THAT(good.text, Not(HasSubstr("Remove")));
}

TEST(Judge, CallsNoDrafterGoodThatIsNotMeasurablyFaster) {
  const Verdict losing = Judge(Measured(60, 100, 0.45));
  EXPECT_EQ(losing.rating, "slow");
  EXPECT_THAT(losing.text, HasSubstr("Remove it"));
  EXPECT_THAT(losing.text, HasSubstr(R"(Remove "adaptive": false)"));
  EXPECT_EQ(Judge(Measured(60, 100, 1.04)).rating, "slow");
  EXPECT_THAT(Judge(Measured(39, 100, 1)).text, HasSubstr("Remove it"));

  Findings carried = Measured(60, 100, 1.5);
  carried.lookups.timing = TimedAt(1.5);
  EXPECT_EQ(Judge(carried).rating, "slow");

  Findings crowded = Measured(60, 100);
  crowded.loaded.timing = TimedAt(0.6);
  EXPECT_EQ(Judge(crowded).rating, "slow");

  Findings brief = Measured(60, 100);
  brief.alone.timing = TimedAt(2, 100);
  EXPECT_EQ(Judge(brief).rating, "unknown");
}

Contender Tried(const std::string& name, double speed_up, int drafts = 100) {
  Contender contender{
      .name = name, .launch_line = "line of " + name, .is_lookups = name == "ngram"};
  if (!contender.is_lookups) contender.method = "draft_model";
  for (int i = 0; i < drafts; ++i) contender.trial.pass.drafts.Add({2, 1, "draft_model"});
  contender.trial.pass.timing = TimedAt(speed_up);
  contender.trial.speed_ups = {speed_up};
  return contender;
}

std::string BestOf(const Tuning& tuning) {
  const Contender* best = Recommend(tuning).best;
  return best ? best->name : "none";
}

TEST(Recommend, PicksTheFastestUnlessItOnlyTiesWithTheDefaultOrTheUsersOwn) {
  Tuning tuning{.contenders = {Tried("ngram", 1.2), Tried("a", 1.5), Tried("b", 2),
                               Tried("c", 1.96), Tried("d", 1.95)}};
  tuning.contenders[1].is_default = true;
  EXPECT_EQ(BestOf(tuning), "b");
  EXPECT_THAT(TextReport(tuning), HasSubstr("Launch line\n  line of b\n"));
  std::swap(tuning.contenders[1].is_default, tuning.contenders[3].is_default);
  EXPECT_EQ(BestOf(tuning), "c");
  tuning.contenders[4].is_given = true;
  EXPECT_EQ(BestOf(tuning), "d");
}

TEST(Recommend, SaysToRemoveADrafterThatOwesItsGainToTheLookups) {
  Tuning tuning{.contenders = {Tried("large", 1.22), Tried("ngram", 1.2)}};
  tuning.contenders[0].is_given = true;
  EXPECT_EQ(BestOf(tuning), "ngram");
  EXPECT_THAT(Recommend(tuning).text, HasSubstr("Remove large from your launch line"));
}

TEST(Recommend, RestsOnEnoughDraftsAndTokensAndOnEqualReplies) {
  Tuning tuning{.contenders = {Tried("ngram", 1), Tried("lucky", 3, 49), Tried("sound", 2)}};
  EXPECT_EQ(BestOf(tuning), "sound");
  EXPECT_THAT(Recommend(tuning).text, HasSubstr("too few drafts to judge lucky"));

  Tuning brief = tuning;
  brief.contenders[0].trial.pass.timing = TimedAt(1, 100);
  EXPECT_EQ(BestOf(brief), "none");

  tuning.contenders[1].trial.differences = {{"case 1", "lucky", "token 2 differs"}};
  EXPECT_EQ(BestOf(tuning), "none");
  EXPECT_THAT(TextReport(tuning), Not(HasSubstr("Launch line")));
  EXPECT_THAT(JsonReport(tuning), HasSubstr(R"("equal":false)"));
}

}  // namespace
}  // namespace lockstep::check
