// What the simulator cannot judge, since it changes no reply: how soon, and at what cost.

#include "engine/engine.h"

#include <algorithm>
#include <deque>
#include <future>
#include <memory>
#include <vector>

#include <gtest/gtest.h>

#include "base/error.h"
#include "engine/engine_core.h"
#include "harness/callback_drafter.h"
#include "harness/dice.h"
#include "harness/hash_executor.h"
#include "harness/transcript.h"

namespace lockstep::test {
namespace {

constexpr int kMaxLength = 1024;

std::vector<TokenId> Text(int length, int seed) {
  Dice dice(seed);
  std::vector<TokenId> text(length);
  for (TokenId& token : text) token = TokenId{dice.Between(1, HashExecutor::kPlainTokens - 1)};
  return text;
}

Request Continue(std::vector<TokenId> prompt, int tokens) {
  return {.prompt = std::move(prompt),
          .sampling = {.temperature = 0},
          .stopping = {.max_tokens = tokens, .ignore_eos = true},
          .logprobs = 0};
}

// A request whose every token is `kConstant`, which the rig's drafter always proposes.
constexpr TokenId kConstant{3};
Request Repeat(std::vector<TokenId> prompt, int tokens) {
  Request request = Continue(std::move(prompt), tokens);
  request.sampling.allowed_token_ids = {kConstant};
  return request;
}

// A core on a clock where a step takes 10 ms, and 1 ms more for each row.
class Rig {
 public:
  explicit Rig(const CacheLayout& layout, const EngineOptions& options = {},
               int max_model_len = kMaxLength)
      : executor(layout, max_model_len),
        core(executor, HashExecutor::vocabulary(), options,
             std::make_unique<CallbackDrafter>([](std::span<const DraftQuery> queries) {
               return std::vector(queries.size(), Draft{std::vector(15, kConstant), 3});
             }),
             {}, [this] { return now_; }) {
    executor.after_run = [this](const Batch& batch) {
      rows.push_back(0);
      for (const BatchEntry& entry : batch.entries) rows.back() += Count(entry.tokens);
      batches.push_back(batch);
      now_ += Seconds(0.01 + 0.001 * rows.back());
    };
  }

  const Transcript& Add(Request request) {
    Transcript& transcript = transcripts_.emplace_back();
    core.Add(
        RequestId{Count(transcripts_)}, std::move(request),
        [&](const Update& update) { transcript.Add(update); }, now_);
    return transcript;
  }

  void Drain() {
    while (!core.idle()) core.Step();
  }

  const Transcript& Run(Request request) {
    const Transcript& transcript = Add(std::move(request));
    Drain();
    return transcript;
  }

  HashExecutor executor;
  EngineCore core;
  std::vector<Batch> batches;
  std::vector<int> rows;

 private:
  Seconds now_{};
  std::deque<Transcript> transcripts_;
};

const CacheLayout kRoomy{.blocks = 256};
const EngineOptions kPinned{.speculation = {.num_speculative_tokens = 5, .adaptive = false}};

TEST(Scheduler, ALongPromptStallsAStreamOnlyBrieflyAndRunsWholeWhenAlone) {
  Rig rig(kRoomy, {.speculation = {.num_speculative_tokens = 0}});
  rig.Run(Continue(Text(900, 1), 1));
  EXPECT_EQ(rig.rows, std::vector{900});

  rig.Add(Continue(Text(5, 2), 200));
  for (int step = 0; step < 20; ++step) rig.core.Step();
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

TEST(Speculation, DraftsLongWhenRightAndHardlyAtAllWhenWrong) {
  Rig rig(kRoomy);
  const Usage right = rig.Run(Repeat(Text(9, 1), 300)).usage;
  EXPECT_GT(right.accepted_draft_tokens, 270);
  EXPECT_EQ(right.rejected_draft_tokens, 0);

  Request wrong = Continue(Text(9, 2), 300);
  wrong.sampling.logit_bias = {{kConstant, -100}};
  const Usage usage = rig.Run(wrong).usage;
  EXPECT_GT(usage.rejected_draft_tokens, 0);
  EXPECT_LT(usage.rejected_draft_tokens, 60);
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

TEST(Faults, TheBlocksOfARequestThatMetANanLeaveTheCache) {
  Rig rig(kRoomy);
  std::vector<TokenId> prompt = Text(40, 1);
  rig.Run(Continue(prompt, 1));
  ASSERT_EQ(rig.Run(Continue(prompt, 1)).usage.cached_tokens, 32);

  std::vector<TokenId> harmful = prompt;
  harmful.push_back(HashExecutor::kNanToken);
  EXPECT_EQ(rig.Run(Continue(harmful, 5)).finish->reason, FinishReason::kError);
  EXPECT_EQ(rig.Run(Continue(prompt, 1)).usage.cached_tokens, 0);
}

TEST(Faults, ARequestThatFailsEveryStepIsFoundAmongMany) {
  Rig rig(kRoomy);
  std::vector<const Transcript*> others(31);
  for (int i = 0; i < Count(others); ++i) others[i] = &rig.Add(Continue(Text(9, i), 20));
  rig.core.Step();
  const Transcript& harmful = rig.Run(Continue({HashExecutor::kFatalToken}, 5));
  EXPECT_EQ(harmful.finish->reason, FinishReason::kError);
  for (int i = 0; i < Count(others); ++i) {
    EXPECT_EQ(Difference(*others[i], Rig(kRoomy).Run(Continue(Text(9, i), 20))), std::nullopt);
  }
}

TEST(Engine, EveryRequestHearsOfItsEndOnCancelAndOnShutdown) {
  HashExecutor executor(kRoomy, kMaxLength);
  std::promise<void> open;
  executor.after_run = [gate = open.get_future().share()](const Batch&) { gate.wait(); };
  Transcript cancelled;
  Transcript abandoned;
  {
    Engine engine(executor, HashExecutor::vocabulary(), {});
    EXPECT_THROW(engine.Submit(Continue({}, 1), {}), RequestError);
    engine.Cancel(engine.Submit(Continue(Text(9, 1), 1000),
                                [&](const Update& update) { cancelled.Add(update); }));
    engine.Submit(Continue(Text(9, 2), 1000), [&](const Update& update) { abandoned.Add(update); });
    open.set_value();
  }
  EXPECT_EQ(cancelled.finish.value().reason, FinishReason::kAbort);
  EXPECT_TRUE(abandoned.finish.has_value());
}

}  // namespace
}  // namespace lockstep::test
