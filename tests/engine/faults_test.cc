// A fault ends only its own request, and every request hears of its end.

#include <future>
#include <limits>
#include <set>
#include <stdexcept>
#include <vector>

#include <gtest/gtest.h>

#include "base/error.h"
#include "base/log.h"
#include "caller.h"
#include "engine/engine.h"
#include "memory_shortage.h"
#include "rig.h"

namespace lockstep::test {
namespace {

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
  rig.Step();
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
  const bool complete = caller.AwaitClosure() == CloseReason::kComplete;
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

}  // namespace
}  // namespace lockstep::test
