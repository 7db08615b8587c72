// Requests that wait for more input: what they hold while parked, and how they end.

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "caller.h"
#include "engine/engine.h"
#include "engine/resumable_requests.h"
#include "rig.h"

namespace lockstep::test {
namespace {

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
      EXPECT_EQ(caller.AwaitClosure(), CloseReason::kComplete);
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
  EXPECT_EQ(forgotten.AwaitClosure(), CloseReason::kExpired);
  EXPECT_EQ(engine->Append(forgotten.id, Continue(Text(3, 3), 5)), AppendResult::kEnded);

  engine.emplace(executor, HashExecutor::vocabulary(), EngineOptions{});
  Caller parked(*engine, Continue(Text(9, 1), 2));
  parked.segment_ended.acquire();
  engine.reset();
  EXPECT_EQ(parked.AwaitClosure(), CloseReason::kAbort);
}

// The engine's thread hears of input only before a step, and looks at the clock after it too.
TEST(StreamingInput, InputThatComesDuringAStepThatOutlastsTheTimeoutKeepsTheRequestOpen) {
  constexpr Seconds kTimeout{1};
  Rig rig(kRoomy);
  ResumableRequests requests(rig.core, kMaxLength, kTimeout);
  const InputQueue::Chunk chunk{Continue(Text(9, 1), 2)};
  const auto input = std::make_shared<InputQueue>(chunk);
  std::optional<CloseReason> closure;
  requests.Open(
      RequestId{1}, input, [](const Update& /*update*/) {}, [&](CloseReason why) { closure = why; },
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
  EXPECT_EQ(closure, CloseReason::kComplete);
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
