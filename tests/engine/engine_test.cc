// What the simulator cannot judge, since it changes no reply: how soon, and at what cost.

#include "engine/engine.h"

#include <algorithm>
#include <deque>
#include <functional>
#include <future>
#include <limits>
#include <map>
#include <memory>
#include <semaphore>
#include <set>
#include <stdexcept>
#include <vector>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/log.h"
#include "engine/engine_core.h"
#include "engine/resumable_requests.h"
#include "harness/callback_drafter.h"
#include "harness/dice.h"
#include "harness/hash_executor.h"
#include "harness/toy_grammar.h"
#include "harness/transcript.h"
#include "memory_shortage.h"
#include "support/thread_shortage.h"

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

// A request whose every token is `kConstant`, which the rig's drafters propose.
constexpr TokenId kConstant{3};
Request Repeat(std::vector<TokenId> prompt, int tokens) {
  Request request = Continue(std::move(prompt), tokens);
  request.sampling.allowed_token_ids = {kConstant};
  return request;
}

Request NeverConstant(int tokens) {
  Request request = Continue(Text(9, 2), tokens);
  request.sampling.logit_bias = {{kConstant, -100}};
  return request;
}

// A core on a clock where a step takes 10 ms, and 1 ms more for each row.
class Rig {
 public:
  explicit Rig(const CacheLayout& layout, const EngineOptions& options = {},
               int max_model_len = kMaxLength, const std::optional<DrafterInfo>& drafter = {})
      : executor(layout, max_model_len, drafter),
        core(executor, HashExecutor::vocabulary(), options,
             {.lookups = OneLookup([this](const DraftQuery& query) { return lookup(query); }),
              .background = std::make_unique<InlineBackground>([this] { return masks_are_late; }),
              .clock = [this] { return now; },
              .observer =
                  [this](const EngineReport& latest) {
                    report = latest;
                    for (const DraftOutcome& draft : report.drafts)
                      drafted_by[draft.method] += draft.drafted;
                  }}) {
    executor.draft = [this](std::span<const DraftEntry> entries) {
      now += drafting_time * std::ranges::max(entries, {}, &DraftEntry::count).count;
      return std::vector(entries.size(), std::vector(15, kConstant));
    };
    executor.after_run = [this](const Batch& batch) {
      rows.push_back(0);
      for (const BatchEntry& entry : batch.entries) rows.back() += Count(entry.tokens);
      batches.push_back(batch);
      now += Seconds(0.01 + 0.001 * rows.back());
    };
  }

  const Transcript& Add(Request request) {
    Transcript& transcript = transcripts_.emplace_back();
    core.Add(
        RequestId{Count(transcripts_)}, std::move(request),
        [&](const Update& update) { transcript.Add(update); }, now);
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

  std::function<Draft(const DraftQuery&)> lookup = [](const DraftQuery& /*query*/) {
    return Draft{std::vector(15, kConstant), 3};
  };
  bool masks_are_late = false;
  Seconds drafting_time{0.002};  // For each token of the executor's drafter.
  Seconds now{};
  EngineReport report;
  std::map<std::string_view, int> drafted_by;
  HashExecutor executor;
  EngineCore core;
  std::vector<Batch> batches;
  std::vector<int> rows;

 private:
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

TEST(Scheduler, ARequestThatWaitsForASharedPrefixKeepsItsSeatAndHoldsUpNoOther) {
  for (const int seats : {2, 3}) {
    Rig rig(kRoomy, {.scheduler = {.max_num_seqs = seats, .long_prefill_token_threshold = 32}});
    rig.Add(Continue(Text(900, 1), 1));
    const Transcript& twin = rig.Add(Continue(Text(900, 1), 1));
    const Transcript& brief = rig.Add(Continue(Text(9, 2), 1));
    rig.core.Step();
    EXPECT_EQ(brief.finish.has_value(), seats == 3);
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

Request WithPriority(int priority, Request request) {
  request.priority = priority;
  return request;
}

TEST(Priorities, LowerValuesStartFirstAndEqualOnesInOrderOfArrival) {
  Rig rig(kRoomy, {.scheduler = {.max_num_seqs = 1}});
  rig.Add(WithPriority(9, Continue(Text(9, 0), 3)));
  rig.core.Step();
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
    rig.core.Step();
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

const DrafterInfo kHead{.method = "mtp", .max_tokens = 15};
Draft NoLookup(const DraftQuery& /*query*/) { return {}; }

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
  while (Count(reply.tokens) < 1000) rig.core.Step();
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
  return {.prompt = Text(9, 1),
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
  rig.core.Step();
  rig.masks_are_late = true;
  for (int step = 0; step < 19; ++step) rig.core.Step();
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

TEST(Faults, ADrafterThatThrowsChangesNoReply) {
  const Request request = Repeat(Text(9, 1), 60);
  const Transcript plain = Rig(kRoomy, {.speculation = {.num_speculative_tokens = 0}}).Run(request);
  for (const bool in_executor : {false, true}) {
    Rig rig(kRoomy, kPinned, kMaxLength, in_executor ? std::optional(kHead) : std::nullopt);
    int calls = 0;
    const auto guess = [&] {
      if (++calls % 3 == 0) throw std::runtime_error("a broken drafter");
      return std::vector(15, calls % 3 == 1 ? kConstant : TokenId{1});
    };
    if (in_executor) {
      rig.lookup = NoLookup;
      rig.executor.draft = [&](std::span<const DraftEntry> entries) {
        return std::vector(entries.size(), guess());
      };
    } else {
      rig.lookup = [&](const DraftQuery& /*query*/) { return Draft{guess()}; };
    }
    const Transcript& neighbour = rig.Add(request);
    for (const Transcript* reply : {&rig.Run(request), &neighbour}) {
      EXPECT_EQ(Difference(*reply, plain), std::nullopt);
      EXPECT_GT(reply->usage.accepted_draft_tokens, 5) << "it is asked again";
      EXPECT_GT(reply->usage.rejected_draft_tokens, 0);
    }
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

// The engine's side of one resumable request, which a test can wait for.
struct Caller {
  Caller(Engine& engine, Request first)
      : id(engine.Open(
            std::move(first),
            [this](const Update& update) {
              if (segments.empty() || segments.back().finish) segments.emplace_back();
              segments.back().Add(update);
              if (update.finish) segment_ended.release();
            },
            [this](Closure closure) { closed.set_value(closure); })) {}

  Closure AwaitClosure() { return closed.get_future().get(); }

  std::deque<Transcript> segments;
  std::counting_semaphore<> segment_ended{0};
  std::promise<Closure> closed;
  RequestId id;
};

// Serves a resumable request of two segments, and an ordinary one, both large, among small ones.
// Returns the replies: the small ones, the large one, and the segments that were begun.
std::vector<Transcript> ServeLargeAmongSmall() {
  constexpr int kLarge = MemoryShortage::kLarge / sizeof(TokenId);
  HashExecutor executor({.blocks = 64, .windows = {4}}, 2 * kLarge, kHead);
  executor.draft = [](std::span<const DraftEntry> entries) {
    return std::vector(entries.size(), std::vector(2, kConstant));
  };
  EngineReport last;
  int finished = 0;
  Engine engine(executor, HashExecutor::vocabulary(), kPinned, [&](const EngineReport& report) {
    last = report;
    finished += Count(report.finished);
  });
  Request large = Repeat(Text(kLarge, 1), 4);
  large.sampling.repetition_penalty = 1.1F;
  Caller caller(engine, large);
  const bool appended = engine.Append(caller.id, Repeat(Text(3, 2), 4)) == AppendResult::kQueued;
  engine.EndInput(caller.id);
  std::vector<Transcript> replies =
      Serve(engine, std::vector{Repeat(Text(9, 3), 40), NeverConstant(20), large}, 3);
  const bool complete = caller.AwaitClosure() == Closure::kComplete;
  EXPECT_EQ(complete, caller.segments.back().finish.value().reason != FinishReason::kError);
  EXPECT_EQ(last.cache_usage + last.running + last.waiting + last.parked, 0);
  EXPECT_EQ(finished, appended ? 5 : 4);
  replies.insert(replies.end(), caller.segments.begin(), caller.segments.end());
  return replies;
}

// Each of the engine's large allocations fails in turn: alone, and with all that follow it.
TEST(Faults, AFailedAllocationEndsOnlyTheRequestThatItWasFor) {
  SetLogLevel(LogLevel::kOff);
  const std::vector<Transcript> expected = ServeLargeAmongSmall();
  std::set<int> failed;
  for (const int refused : {1, std::numeric_limits<int>::max()}) {
    for (int granted = 0;; ++granted) {
      SCOPED_TRACE(testing::Message() << granted << " granted, " << refused << " refused");
      const MemoryShortage shortage(granted, refused);
      const std::vector<Transcript> replies = ServeLargeAmongSmall();
      for (int i = 0; i < Count(replies); ++i) {
        if (replies[i].finish.value().reason == FinishReason::kError) {
          failed.insert(i);
        } else {
          EXPECT_EQ(Difference(replies[i], expected[i]), std::nullopt);
        }
      }
      if (!shortage.felt()) break;
    }
  }
  EXPECT_EQ(failed, (std::set{2, 3, 4}));
  SetLogLevel(LogLevel::kInfo);
}

TEST(StreamingInput, AParkedRequestTakesNoSeatAndGivesUpItsCacheOnlyToOneThatNeedsIt) {
  const CacheLayout plain{.blocks = 8};
  const CacheLayout recurrent{.blocks = 8, .state_slots = 2};
  for (const CacheLayout& layout : {plain, recurrent}) {
    for (const int other_length : {9, 120}) {
      HashExecutor executor(layout, 128);
      Engine engine(executor, HashExecutor::vocabulary(),
                    {.scheduler = {.max_num_seqs = 1}, .enable_prefix_caching = false});
      Caller caller(engine, Continue(Text(30, 1), 5));
      caller.segment_ended.acquire();
      Serve(engine, std::vector{Continue(Text(other_length, 2), 2)}, 1);
      EXPECT_EQ(engine.Append(caller.id, Continue(Text(3, 3), 5)), AppendResult::kQueued);
      engine.EndInput(caller.id);
      EXPECT_EQ(engine.Append(caller.id, Continue(Text(3, 3), 5)), AppendResult::kEnded);
      EXPECT_EQ(caller.AwaitClosure(), Closure::kComplete);
      EXPECT_EQ(caller.segments.at(1).usage.cached_tokens, other_length == 9 ? 34 : 0);
    }
  }
}

// Leaves 34 tokens, in three blocks, parked for the rig's first request.
void ParkASegment(Rig& rig) {
  Request segment = Continue(Text(30, 1), 5);
  segment.resumable = true;
  rig.Run(std::move(segment));
}

TEST(StreamingInput, ARequestThatWouldNotFitAnywayEvictsNoParkedCache) {
  Rig rig({.blocks = 12}, {.speculation = {.num_speculative_tokens = 0}}, 128);
  ParkASegment(rig);
  const Transcript& running = rig.Add(Continue(Text(81, 2), 10));  // Six blocks.
  rig.core.Step();
  const Transcript& waiting = rig.Add(Continue(Text(100, 3), 2));  // Seven.
  while (!running.finish) rig.core.Step();
  EXPECT_TRUE(waiting.tokens.empty());
  rig.Drain();
  EXPECT_EQ(waiting.tokens.size(), 2);
  EXPECT_EQ(rig.report.cache_usage, 3.0 / 12);
}

TEST(StreamingInput, ADraftEvictsNoParkedCache) {
  Rig rig({.blocks = 4}, kPinned, 64);
  ParkASegment(rig);
  // It stops within the one free block, and its last draft would reach beyond that.
  Request request = Repeat(Text(9, 2), 40);
  std::string& stop = request.stopping.stop.emplace_back();
  for (int i = 0; i < 8; ++i) stop += HashExecutor::vocabulary().Bytes(kConstant);
  const Transcript& drafted = rig.Run(std::move(request));
  EXPECT_EQ(drafted.tokens.size(), 8);
  EXPECT_GT(drafted.usage.accepted_draft_tokens, 0);
  EXPECT_EQ(rig.report.cache_usage, 3.0 / 4);
}

TEST(StreamingInput, AnIdleEngineWakesToExpireARequestAndAbortsTheRestWhenItEnds) {
  HashExecutor executor(kRoomy, kMaxLength);
  std::optional<Engine> engine;
  engine.emplace(executor, HashExecutor::vocabulary(),
                 EngineOptions{.input_timeout = Seconds(0.01)});
  Caller forgotten(*engine, Continue(Text(9, 1), 2));
  EXPECT_EQ(forgotten.AwaitClosure(), Closure::kExpired);
  EXPECT_EQ(engine->Append(forgotten.id, Continue(Text(3, 3), 5)), AppendResult::kEnded);

  engine.emplace(executor, HashExecutor::vocabulary(), EngineOptions{});
  Caller parked(*engine, Continue(Text(9, 1), 2));
  parked.segment_ended.acquire();
  engine.reset();
  EXPECT_EQ(parked.AwaitClosure(), Closure::kAbort);
}

// The engine's thread hears of input only before a step, and looks at the clock after it too.
TEST(StreamingInput, InputThatComesDuringAStepThatOutlastsTheTimeoutKeepsTheRequestOpen) {
  constexpr Seconds kTimeout{1};
  Rig rig(kRoomy);
  ResumableRequests requests(rig.core, kMaxLength, kTimeout);
  const InputQueue::Chunk chunk{Continue(Text(9, 1), 2)};
  const auto input = std::make_shared<InputQueue>(chunk);
  std::optional<Closure> closure;
  requests.Open(
      RequestId{1}, input, [](const Update& /*update*/) {}, [&](Closure why) { closure = why; },
      rig.now);
  const auto park = [&] {
    rig.Drain();
    requests.Advance(rig.now);
    ASSERT_EQ(requests.deadline(), rig.now + kTimeout);
  };

  park();
  ASSERT_EQ(input->Push(chunk), AppendResult::kQueued);
  requests.Advance(rig.now += 2 * kTimeout);
  EXPECT_FALSE(input->ended());

  park();
  input->End();
  requests.Advance(rig.now += 2 * kTimeout);
  EXPECT_EQ(closure, Closure::kComplete);
}

TEST(StreamingInput, TheQueueIsBoundedInChunksAndInItems) {
  const InputQueue::Chunk small{Continue(Text(1, 1), 1)};
  InputQueue queue(small);
  for (int i = 1; i < InputQueue::kMaxChunks; ++i) {
    ASSERT_EQ(queue.Push(small), AppendResult::kQueued);
  }
  EXPECT_EQ(queue.Push(small), AppendResult::kFull);
  queue.Pop();
  EXPECT_EQ(queue.Push(small), AppendResult::kQueued);

  InputQueue heavy({Continue(std::vector<TokenId>(InputQueue::kMaxItems - 1), 1)});
  EXPECT_EQ(heavy.Push(small), AppendResult::kQueued);
  EXPECT_EQ(heavy.Push(small), AppendResult::kFull);
  heavy.Pop();
  EXPECT_EQ(heavy.Push(small), AppendResult::kQueued);
}

}  // namespace
}  // namespace lockstep::test
