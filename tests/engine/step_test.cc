// What crosses to the executor, and what the engine does while the device is busy.

#include <algorithm>
#include <memory>
#include <stdexcept>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "draft/ngram_drafter.h"
#include "draft/trigram_index.h"
#include "rig.h"

namespace lockstep::test {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

const CacheLayout kHybridLayout{.blocks = 512, .windows = {0, 20}, .state_slots = 16};
const EngineOptions kUndrafted{.speculation = {.num_speculative_tokens = 0}};

// Keeps every step that the rig's executor is given.
std::shared_ptr<std::vector<Step>> RecordSteps(Rig& rig) {
  auto steps = std::make_shared<std::vector<Step>>();
  rig.executor.on_submit = [steps](const Step& step) { steps->push_back(step); };
  return steps;
}

// Its drafter is right for three tokens.
void DraftThreeRight(Rig& rig) {
  rig.executor.draft = [](std::span<const DraftEntry> entries) {
    return std::vector(entries.size(), std::vector{kConstant, kConstant, kConstant, TokenId{1}});
  };
}

TEST(Steps, SayOnlyWhatIsNewAndReplayDraftAndRunInOneRoundTrip) {
  Rig rig(kHybridLayout, kPinned, kMaxLength, kHead);
  rig.lookup = NoLookup;
  DraftThreeRight(rig);
  const auto steps = RecordSteps(rig);
  Request request = Repeat(Text(900, 1), 101);
  request.sampling.repetition_penalty = 1.1F;
  const Transcript& reply = rig.Run(request);
  EXPECT_EQ(Difference(reply, Rig(kHybridLayout, kUndrafted).Run(request)), std::nullopt);
  EXPECT_EQ(reply.usage.accepted_draft_tokens, 75);
  EXPECT_GT(reply.usage.rejected_draft_tokens, 0);

  ASSERT_THAT(*steps, SizeIs(26));
  EXPECT_THAT(steps->front().admitted.at(0).tokens, SizeIs(900));
  for (const Step& step : std::span(*steps).subspan(2)) {
    EXPECT_THAT(step.admitted, IsEmpty());
    EXPECT_THAT(step.updates.at(0).committed, SizeIs(4));
    EXPECT_LE(step.updates.at(0).changes.size(), 3);
    EXPECT_THAT(step.replays, SizeIs(1));
    EXPECT_THAT(step.drafts, SizeIs(1));
    EXPECT_GT(step.spans.at(0).neural_rows, 0);
  }

  rig.Run(Continue(Text(9, 2), 1));
  EXPECT_THAT(steps->back().released, ElementsAre(RequestId{1}));
}

TEST(Steps, AFailedReplayLeavesNoSnapshotThatItWasToWrite) {
  const std::vector<TokenId> prompt = Text(30, 1);
  std::vector<TokenId> next_turn = prompt;
  next_turn.resize(40, kConstant);
  for (const bool fails : {false, true}) {
    Rig rig(kHybridLayout, kPinned);
    // The snapshot at 32 lies among the drafts of the last step, so the next request replays it.
    ASSERT_GT(rig.Run(Repeat(prompt, 6)).usage.accepted_draft_tokens, 2);
    rig.executor.after_replay = [fails] {
      if (fails) throw std::runtime_error("a passing fault");
    };
    const Transcript& reply = rig.Run(Continue(next_turn, 9));
    EXPECT_EQ(reply.usage.cached_tokens, 32);
    EXPECT_EQ(rig.rows.at(2), fails ? 40 : 8);
    EXPECT_EQ(Difference(reply, Rig(kHybridLayout).Run(Continue(next_turn, 9))), std::nullopt);
  }
}

TEST(AsyncScheduling, ListenersHearOfAStepWhileTheNextOneRuns) {
  for (const bool async : {false, true}) {
    EngineOptions options = kUndrafted;
    options.async_scheduling = async;
    Rig rig(kRoomy, options);
    std::vector<bool> device_was_busy;
    rig.core.Add(RequestId{}, Continue(Text(9, 1), 4),
                 [&](const Update& /*update*/) { device_was_busy.push_back(rig.executor.busy()); },
                 {});
    rig.Drain();
    EXPECT_THAT(device_was_busy, ElementsAre(async, async, async, false));
  }
}

TEST(AsyncScheduling, OnShortStepsLookupsRunWhileTheDeviceDoesUnlessTheyAreInUse) {
  for (const bool lookup_is_better : {false, true}) {
    const FixedCosts fast{Seconds(3e-3), Seconds(1e-4), Seconds(1e-5)};
    Rig rig(kRoomy, {.fixed_costs = fast}, kMaxLength, kHead);
    DraftThreeRight(rig);
    int while_busy = 0;
    int while_idle = 0;
    rig.lookup = [&](const DraftQuery& /*query*/) {
      ++(rig.executor.busy() ? while_busy : while_idle);
      return Draft{std::vector(15, lookup_is_better ? kConstant : TokenId{1}), 3};
    };
    std::vector<const Transcript*> replies(8);
    for (int i = 0; i < Count(replies); ++i) replies[i] = &rig.Add(Repeat(Text(9, i), 400));
    rig.Drain();
    for (int i = 0; i < Count(replies); ++i) {
      EXPECT_EQ(Difference(*replies[i], Rig(kRoomy, kUndrafted).Run(Repeat(Text(9, i), 400))),
                std::nullopt);
      EXPECT_GT(replies[i]->usage.accepted_draft_tokens, 280);
      EXPECT_GT(replies[i]->usage.rejected_draft_tokens, 0);
    }
    if (lookup_is_better) {
      EXPECT_GT(rig.drafted_by["scripted"], 5 * rig.drafted_by["mtp"]);
    } else {
      EXPECT_GT(while_busy, 20 * while_idle);
    }
  }
}

TEST(Speculation, ALookupKeepsItsDraftsWhileTheNeuralDrafterGivesNone) {
  for (const Seconds step : {Seconds(1e-4), Seconds(0.1)}) {
    Rig rig(kRoomy, {.fixed_costs = FixedCosts{step, step / 100, step / 100}}, kMaxLength, kHead);
    int calls = 0;
    rig.executor.draft = [&](std::span<const DraftEntry> /*entries*/) {
      ++calls;
      return std::vector<std::vector<TokenId>>();
    };
    // This promises less than the neural drafter does, which is never proved wrong.
    int asked = 0;
    rig.lookup = [&](const DraftQuery& /*query*/) {
      return Draft{{++asked % 4 == 0 ? TokenId{1} : kConstant}, 3};
    };
    const Usage usage = rig.Run(Repeat(Text(9, 1), 350)).usage;
    EXPECT_GT(calls, 100);
    EXPECT_GT(usage.accepted_draft_tokens, 130);
    EXPECT_GT(usage.rejected_draft_tokens, 0);
  }
}

TEST(AsyncScheduling, TheMasksOfADraftFollowItsStepOnlyWhereRowsAreCheap) {
  const Request request{
      .prompt = {Text(9, 1)},
      .stopping = {.max_tokens = 50, .min_tokens = 45, .stop_token_ids = {HashExecutor::kEos}},
      .grammar = std::make_shared<ToyGrammar>(40),
      .logprobs = 1};
  const Transcript plain = Rig(kHybridLayout, kUndrafted).Run(request);
  std::vector<Usage> usages;
  for (const bool cheap : {false, true}) {
    EngineOptions options = kPinned;
    options.fixed_costs = {Seconds(3e-3), Seconds(1e-4), Seconds(cheap ? 1e-5 : 1e-3)};
    Rig rig(kHybridLayout, options, kMaxLength, kHead);
    rig.lookup = NoLookup;
    rig.executor.draft = [&](std::span<const DraftEntry> entries) {
      std::vector draft(plain.tokens.begin() + Count(entries[0].tokens) - 9, plain.tokens.end());
      draft.resize(2);
      draft.resize(5, TokenId{1});
      return std::vector(1, draft);
    };
    const auto steps = RecordSteps(rig);
    const Transcript& reply = rig.Run(request);
    EXPECT_EQ(Difference(reply, plain), std::nullopt);
    EXPECT_EQ(std::ranges::any_of(*steps, &Step::masks_follow), cheap);
    usages.push_back(reply.usage);
  }
  EXPECT_GT(usages[0].accepted_draft_tokens, 20);
  EXPECT_GT(usages[0].rejected_draft_tokens, 0);
  EXPECT_EQ(usages[1].accepted_draft_tokens, usages[0].accepted_draft_tokens);
  EXPECT_EQ(usages[1].rejected_draft_tokens, usages[0].rejected_draft_tokens);
}

// The grammar forces nothing in its first 60 tokens.
Request FreeThenForced() {
  constexpr int kLength = 60 + ToyGrammar::kForcedTail;
  return {.prompt = {Text(9, 1)},
          .stopping = {.max_tokens = kLength + 1,
                       .min_tokens = kLength - 1,
                       .stop_token_ids = {HashExecutor::kEos}},
          .grammar = std::make_shared<ToyGrammar>(kLength),
          .logprobs = 1};
}

const EngineOptions kFastDevice{.fixed_costs =
                                    FixedCosts{Seconds(3e-3), Seconds(1e-4), Seconds(1e-5)}};

TEST(AsyncScheduling, TheNextTokensMaskFollowsItsStepUnlessTheGrammarIsForcingTokens) {
  const Transcript plain = Rig(kHybridLayout, kUndrafted).Run(FreeThenForced());
  Rig rig(kHybridLayout, kFastDevice);
  int asked_blind = 0;
  int asked_with_forced = 0;
  rig.lookup = [&](const DraftQuery& query) {
    ++(query.forced.empty() ? asked_blind : asked_with_forced);
    const int next = Count(query.tokens) - 9;
    return Draft{{next % 3 == 0 ? TokenId{1} : plain.tokens.at(next)}, 16};
  };
  const auto steps = RecordSteps(rig);
  std::vector<bool> device_was_busy;
  Transcript reply;
  rig.core.Add(RequestId{}, FreeThenForced(),
               [&](const Update& update) {
                 reply.Add(update);
                 device_was_busy.push_back(rig.executor.busy());
               },
               {});
  rig.Drain();
  EXPECT_EQ(Difference(reply, plain), std::nullopt);
  EXPECT_GT(reply.usage.accepted_draft_tokens, 20);
  EXPECT_GT(reply.usage.rejected_draft_tokens, 0);
  EXPECT_GT(asked_blind, 20);
  EXPECT_GT(asked_with_forced, 10);
  // While nothing is forced, the engine neither waits nor publishes between two steps.
  for (int i = 1; i < 20; ++i) {
    EXPECT_TRUE(steps->at(i).masks_follow && device_was_busy.at(i)) << i;
  }
  EXPECT_FALSE(device_was_busy.at(device_was_busy.size() - 2));
}

TEST(AsyncScheduling, ARowWhoseMaskMissedItsStepIsTakenBackAndOnlyOnce) {
  for (const CacheLayout& layout : {kRoomy, kHybridLayout}) {
    EngineOptions options = kFastDevice;
    options.speculation.num_speculative_tokens = 0;
    Rig rig(layout, options);
    const auto steps = RecordSteps(rig);
    const Transcript& reply = rig.Add(FreeThenForced());
    const Transcript& neighbour = rig.Add(Continue(Text(9, 2), 40));
    for (int round = 0; round < 3; ++round) {
      for (int i = 0; i < 5; ++i) rig.Step();
      const int tokens = Count(reply.tokens);
      const int others = Count(neighbour.tokens);
      rig.masks_are_late = true;
      rig.Step();
      EXPECT_EQ(steps->back().spans.size(), round == 0 ? 2 : 1);
      EXPECT_EQ(Count(reply.tokens), tokens);
      EXPECT_EQ(Count(neighbour.tokens), others + 1);
      rig.core.Audit();
      rig.masks_are_late = false;
    }
    rig.Drain();
    EXPECT_EQ(Difference(reply, Rig(layout, kUndrafted).Run(FreeThenForced())), std::nullopt);
    EXPECT_EQ(reply.usage.preemptions, layout.state_slots > 0 ? 1 : 0);
  }
}

// Where the longest match of `shortest` to `longest` tokens ends, the latest of equals, or zero.
int ScanForMatch(std::span<const TokenId> tokens, int shortest, int longest) {
  for (int match = longest; match >= shortest; --match) {
    for (int end = Count(tokens) - 1; end >= match; --end) {
      if (std::ranges::equal(tokens.subspan(end - match, match), tokens.last(match))) return end;
    }
  }
  return 0;
}

TEST(TrigramIndex, FindsAShortLookupsMatchFarBack) {
  std::vector<TokenId> tokens(2 * TrigramIndex::kRecentTokens);
  for (int i = 0; i < Count(tokens); ++i) tokens[i] = TokenId{i % (Count(tokens) - 3)};
  TrigramIndex index;
  index.Extend(tokens);
  const Draft draft = NgramDrafter(1, 2).Propose({.tokens = tokens, .index = &index, .limit = 2});
  EXPECT_THAT(draft.tokens, ElementsAre(TokenId{3}, TokenId{4}));
  EXPECT_EQ(draft.evidence, 2);
}

TEST(TrigramIndex, FindsWhatAScanFindsAsTheTextGrows) {
  for (int seed = 0; seed < 12; ++seed) {
    Dice dice(seed);
    const int alphabet = dice.Pick({2, 5, 40});
    const int shortest = dice.Between(1, 4);
    const int longest = shortest + dice.Pick({0, 1, 6});
    TrigramIndex index;
    for (std::vector<TokenId> tokens; Count(tokens) < 600;) {
      for (int i = dice.Between(1, 16); i > 0; --i) {
        tokens.push_back(TokenId{dice.Between(1, alphabet)});
      }
      index.Extend(tokens);
      const Draft draft =
          NgramDrafter(shortest, longest).Propose({.tokens = tokens, .index = &index, .limit = 8});
      const int end = ScanForMatch(tokens, shortest, longest);
      ASSERT_EQ(draft.tokens.empty(), end == 0) << "seed " << seed;
      for (int i = 0; i < Count(draft.tokens) && end + i < Count(tokens); ++i) {
        ASSERT_EQ(draft.tokens[i], tokens[end + i]) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace lockstep::test
