// What the simulator cannot judge, since it changes no reply: how soon, and at what cost.

#include "engine/engine.h"

#include <algorithm>
#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "executor/logged_drafts.h"
#include "harness/toy_grammar.h"
#include "rig.h"
#include "support/thread_shortage.h"

namespace lockstep::test {
namespace {

TEST(Scheduler, ALongPromptStallsAStreamOnlyBrieflyAndRunsWholeWhenAlone) {
  Rig rig(kRoomy, {.speculation = {.num_speculative_tokens = 0}});
  rig.Run(Continue(Text(900, 1), 1));
  EXPECT_EQ(rig.rows, std::vector{900});

  rig.Add(Continue(Text(5, 2), 200));
  for (int step = 0; step < 20; ++step) rig.Step();
  rig.rows.clear();
  rig.Run(Continue(Text(900, 3), 1));
  // The stall of 100 ms buys 100 rows, give or take what the engine has yet to learn.
  EXPECT_LT(std::ranges::max(rig.rows), 150);
  EXPECT_GT(std::ranges::max(rig.rows), 80);
}

TEST(Scheduler, RequestsThatArriveTogetherComputeTheirCommonPrefixOnce) {
  Rig rig(kRoomy);
  rig.Add(Continue(Text(200, 1), 1));
  const Transcript& second = rig.Add(Continue(Text(200, 1), 1));
  const Transcript& third = rig.Run(Continue(Text(170, 1), 1));
  EXPECT_EQ(second.usage.cached_tokens, 192);
  EXPECT_EQ(third.usage.cached_tokens, 160);
}

TEST(Scheduler, ARequestThatWaitsForASharedPrefixKeepsItsSlotAndHoldsUpNoOther) {
  for (const int slots : {2, 3}) {
    Rig rig(kRoomy, {.scheduler = {.max_num_seqs = slots, .long_prefill_token_threshold = 32}});
    rig.Add(Continue(Text(900, 1), 1));
    const Transcript& twin = rig.Add(Continue(Text(900, 1), 1));
    const Transcript& brief = rig.Add(Continue(Text(9, 2), 1));
    rig.Step();
    EXPECT_EQ(brief.finish.has_value(), slots == 3);
    rig.Drain();
    EXPECT_GE(twin.usage.cached_tokens, 864);
  }
}

// vllm#36917
TEST(Scheduler, OthersStillDraftWhenOneRequestHasNoRoomForADraft) {
  Rig rig({.blocks = 64, .state_slots = 8}, kPinned, 128);
  const Transcript& full = rig.Add(Repeat(Text(126, 1), 2));
  rig.Run(Repeat(Text(9, 2), 30));
  ASSERT_EQ(rig.batches[1].entries.size(), 2);
  EXPECT_EQ(rig.batches[1].entries[0].drafts, 0);
  EXPECT_EQ(rig.batches[1].entries[1].drafts, 5);
  EXPECT_EQ(full.finish->reason, FinishReason::kLength);
}

TEST(Scheduler, GivesARecurrentModelNoMoreDraftsThanItCanLog) {
  constexpr int kRequests = 150;
  const auto most_drafts = [](int state_slots) {
    Rig rig({.blocks = 1024, .state_slots = state_slots},
            {.scheduler = {.max_num_batched_tokens = 8192},
             .speculation = {.num_speculative_tokens = 15, .adaptive = false}});
    for (int i = 0; i < kRequests; ++i) rig.Add(Repeat(Text(2, i), 18));
    rig.Step();
    rig.Step();
    return rig.rows.back() - kRequests;
  };
  EXPECT_EQ(most_drafts(0), kRequests * 15);
  EXPECT_EQ(most_drafts(2 * kRequests), kMostLoggedDrafts);
}

Request WithPriority(int priority, Request request) {
  request.priority = priority;
  return request;
}

TEST(Priorities, LowerValuesStartFirstAndEqualOnesInOrderOfArrival) {
  Rig rig(kRoomy, {.scheduler = {.max_num_seqs = 1}});
  rig.Add(WithPriority(9, Continue(Text(9, 0), 3)));
  rig.Step();
  for (const int priority : {5, -1, 5, 0}) rig.Add(WithPriority(priority, Continue(Text(9, 1), 1)));
  rig.Drain();
  std::vector<std::int64_t> order;
  order.reserve(rig.batches.size());
  for (const Batch& batch : rig.batches) order.push_back(ToIndex(batch.entries.at(0).request));
  order.erase(std::ranges::unique(order).begin(), order.end());
  EXPECT_EQ(order, (std::vector<std::int64_t>{1, 3, 5, 2, 4}));
}

TEST(Priorities, TheHighestValueIsPreemptedEvenIfItIsTheOldest) {
  for (const int priority : {0, 1}) {
    Rig rig({.blocks = 8}, {}, 128);
    const Transcript& older = rig.Add(WithPriority(priority, Continue(Text(9, 1), 100)));
    rig.Step();
    const Transcript& younger = rig.Run(Continue(Text(9, 2), 100));
    EXPECT_EQ(older.usage.preemptions > 0, priority == 1);
    EXPECT_EQ(younger.usage.preemptions > 0, priority == 0);
  }
}

TEST(Speculation, DraftsLongWhenRightAndHardlyAtAllWhenWrong) {
  Rig rig(kRoomy);
  const Usage right = rig.Run(Repeat(Text(9, 1), 300)).usage;
  EXPECT_GT(right.accepted_draft_tokens, 270);
  EXPECT_EQ(right.rejected_draft_tokens, 0);

  const Usage usage = rig.Run(NeverConstant(300)).usage;
  EXPECT_GT(usage.rejected_draft_tokens, 0);
  EXPECT_LT(usage.rejected_draft_tokens, 60);
}

TEST(Speculation, LongListsOfTokensShortenDraftsSinceEachRowCopiesThem) {
  Rig rig(kRoomy, kPinned);
  Request request = Repeat(Text(9, 1), 7);
  request.sampling.bad_words.assign(100'000, {TokenId{1}, TokenId{2}});
  rig.Run(request);
  EXPECT_EQ(rig.batches.at(1).entries.at(0).drafts, 2);
}

TEST(Speculation, AUselessModelDrafterIsPausedAndResumesWhenItIsRightAgain) {
  Rig plain(kRoomy, {.speculation = {.num_speculative_tokens = 0}});
  plain.Run(NeverConstant(1000));
  Rig rig(kRoomy, {}, kMaxLength, kHead);
  rig.lookup = NoLookup;
  testing::internal::CaptureStderr();
  rig.Run(NeverConstant(1000));
  EXPECT_GT(plain.now / rig.now, 0.98);
  EXPECT_TRUE(rig.report.drafter_paused);
  rig.Run(NeverConstant(1000));
  const std::string log = testing::internal::GetCapturedStderr();
  EXPECT_NE(log.find("Likely causes"), std::string::npos);
  EXPECT_EQ(std::ranges::count(log, '\n'), 1);

  EXPECT_GT(rig.Run(Repeat(Text(9, 1), 1000)).usage.accepted_draft_tokens, 300);
  EXPECT_FALSE(rig.report.drafter_paused);
}

// Like a draft model, it must first read what it has not seen, at 2% of a step for each token, and
// gives no draft from a call that cannot read it all.
TEST(Speculation, APausedDraftModelResumesWithinOneLongReply) {
  constexpr int kLength = 6000;
  Rig rig({.blocks = 512, .windows = {4}}, {}, 8192, DrafterInfo{"draft_model", 15});
  rig.lookup = NoLookup;
  TokenId guess{1};
  int read = 0;
  rig.executor.draft = [&](std::span<const DraftEntry> entries) {
    const int rows = std::min(256, Count(entries[0].tokens) - read);
    read += rows;
    rig.now += Seconds(0.0002) * rows + rig.drafting_time * entries[0].count;
    return std::vector(1, std::vector(read == Count(entries[0].tokens) ? 15 : 0, guess));
  };
  const Transcript& reply = rig.Add(Repeat(Text(9, 1), kLength));
  while (Count(reply.tokens) < 1000) rig.Step();
  ASSERT_TRUE(rig.report.drafter_paused);
  ASSERT_EQ(reply.usage.accepted_draft_tokens, 0);

  guess = kConstant;
  rig.Drain();
  EXPECT_GT(reply.usage.accepted_draft_tokens, 1000);
}

TEST(Speculation, AModelDrafterIsNotAskedWhereALookupIsAsGoodOrWhereItIsTooSlow) {
  Rig rig(kRoomy, {}, kMaxLength, kHead);
  rig.Run(Repeat(Text(9, 1), 1000));
  EXPECT_GT(rig.drafted_by["scripted"], 10 * rig.drafted_by["mtp"]);

  Rig slow(kRoomy, {}, kMaxLength, kHead);
  slow.lookup = NoLookup;
  slow.drafting_time = Seconds(0.02);
  slow.Run(Repeat(Text(9, 1), 1000));
  EXPECT_TRUE(slow.report.drafter_paused);
}

Request Constrained(int length, ToyGrammar::Ending ending = ToyGrammar::Ending::kEos) {
  return {.prompt = {Text(9, 1)},
          .stopping = {.max_tokens = 50, .min_tokens = 40, .stop_token_ids = {HashExecutor::kEos}},
          .grammar = std::make_shared<ToyGrammar>(length, ending),
          .logprobs = 1};
}

// vllm#27210
TEST(Grammar, ADraftMayRunThroughItsEndWithOrWithoutAWrongTokenBefore) {
  for (int length = 1; length < 13; ++length) {
    const Transcript plain =
        Rig(kRoomy, {.speculation = {.num_speculative_tokens = 0}}).Run(Constrained(length));
    ASSERT_EQ(Count(plain.tokens), length + 1) << "a finished grammar overrules min_tokens";
    ASSERT_EQ(plain.finish->reason, FinishReason::kStop);
    for (const bool spoilt : {false, true}) {
      Rig rig(kRoomy, kPinned);
      rig.lookup = [&](const DraftQuery& query) {
        std::vector<TokenId> text = plain.tokens;
        if (spoilt) text[length - 1] = TokenId{text[length - 1] == TokenId{1} ? 2 : 1};
        text.resize(text.size() + 5, TokenId{1});
        return Draft{{text.begin() + Count(query.tokens) - query.prompt_length, text.end()}};
      };
      const Transcript& reply = rig.Run(Constrained(length));
      EXPECT_EQ(Difference(reply, plain), std::nullopt);
      EXPECT_TRUE(length < 3 || reply.usage.accepted_draft_tokens > 0);
    }
  }
}

TEST(Grammar, ALateMaskOrADeadEndAffectsOnlyItsRequest) {
  Rig rig(kRoomy);
  const Transcript& constrained = rig.Add(Constrained(10));
  const Transcript& doomed = rig.Add(Constrained(4, ToyGrammar::Ending::kDeadEnd));
  const Transcript& other = rig.Add(NeverConstant(20));
  rig.Step();
  rig.masks_are_late = true;
  for (int step = 0; step < 19; ++step) rig.Step();
  EXPECT_TRUE(other.finish);
  EXPECT_EQ(constrained.tokens.size(), 1);

  rig.masks_are_late = false;
  rig.Drain();
  EXPECT_EQ(constrained.finish->reason, FinishReason::kStop);
  EXPECT_EQ(doomed.finish->reason, FinishReason::kError);
}

TEST(Grammar, IsFollowedWhenTheSystemRefusesThreads) {
  HashExecutor executor(kRoomy, kMaxLength);
  Engine engine(executor, HashExecutor::vocabulary(), {});
  const ThreadShortage shortage;
  const Transcript reply = Serve(engine, std::vector{Constrained(10)}, 1).front();
  EXPECT_EQ(Difference(reply, Rig(kRoomy).Run(Constrained(10))), std::nullopt);
}

TEST(PrefixCache, TheNextTurnReusesTheReplyToItsLastBlockWhateverTheLayers) {
  const CacheLayout windowed{.blocks = 256, .windows = {0, 20}};
  const CacheLayout recurrent{.blocks = 256, .state_slots = 4};
  for (const CacheLayout& layout : {kRoomy, windowed, recurrent}) {
    for (int tokens = 40; tokens < 60; ++tokens) {
      Rig rig(layout, kPinned);
      ASSERT_GT(rig.Run(Repeat(Text(50, 1), tokens)).usage.accepted_draft_tokens, 0);
      std::vector<TokenId> next = Text(50, 1);
      next.resize(50 + tokens + 3, kConstant);
      EXPECT_EQ(rig.Run(Continue(next, 1)).usage.cached_tokens, (50 + tokens - 1) / 16 * 16);
    }
  }
}

TEST(PrefixCache, RecurrentStateIsKeptBeforeAPromptEndsAndWhereRequestsBranch) {
  const auto after = [](int shared, int seed) {
    std::vector<TokenId> prompt = Text(shared, 1);
    for (const TokenId token : Text(60, seed)) prompt.push_back(token);
    return Continue(prompt, 1);
  };
  Rig rig({.blocks = 256, .state_slots = 16});
  rig.Run(Continue(Text(130, 1), 100));
  EXPECT_EQ(rig.Run(after(126, 2)).usage.cached_tokens, 112);
  EXPECT_EQ(rig.Run(after(70, 3)).usage.cached_tokens, 0);
  EXPECT_EQ(rig.Run(after(70, 4)).usage.cached_tokens, 64);
}

}  // namespace
}  // namespace lockstep::test
