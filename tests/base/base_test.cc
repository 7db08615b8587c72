#include <atomic>
#include <cfenv>
#include <chrono>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include <gmock/gmock.h>

#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/log.h"
#include "base/system.h"
#include "base/thread_pool.h"
#include "support/environment.h"
#include "support/thread_shortage.h"

namespace lockstep {
namespace {

using testing::Each;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(ThreadPool, RunsEveryTaskOnceWhetherItsThreadsSpinOrSleep) {
  ThreadPool pool(4);
  for (int round = 0; round < 600; ++round) {
    if (round % 100 == 0) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    std::vector<int> runs(round % 23);
    pool.ParallelFor(round % 23, [&](int task, int /*thread*/) { ++runs[task]; });
    ASSERT_THAT(runs, Each(1));
  }
}

TEST(ThreadPool, RethrowsAFailureAndStaysUsable) {
  ThreadPool pool(3);
  const auto fail = [](int task, int /*thread*/) {
    if (task == 5) throw std::runtime_error("task 5");
  };
  EXPECT_THROW(pool.ParallelFor(9, fail), std::runtime_error);
  std::atomic<int> runs = 0;
  pool.ParallelFor(9, [&](int /*task*/, int /*thread*/) { ++runs; });
  EXPECT_EQ(runs, 9);
}

TEST(ThreadPool, NamesTheRemedyWhenTheSystemRefusesThreads) {
  const test::ThreadShortage shortage;
  EXPECT_THAT([] { ThreadPool pool(3); }, ThrowsMessage<ConfigError>(HasSubstr("Lower --threads")));
}

TEST(ThreadPool, RoundsToNearestWhateverItsCallerDoes) {
  std::fesetround(FE_UPWARD);
  ThreadPool pool(2);
  const volatile float tiny = 0x1p-30F;
  std::vector<float> sums(8);
  pool.ParallelFor(8, [&](int task, int /*thread*/) { sums[task] = 1 + tiny; });
  const float callers = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_THAT(sums, Each(1.0F));
  EXPECT_GT(callers, 1.0F);
}

TEST(Json, KeepsKeyOrderAndTheLastOfARepeatedKey) {
  EXPECT_EQ(DumpJson(ParseJson(R"({"b": 1, "a": [{}, [], null, 2.5], "b": {"c": "x"}})")),
            R"({"b":{"c":"x"},"a":[{},[],null,2.5]})");
}

TEST(Json, RefusesBadSyntaxAndDeepNesting) {
  const auto nested = [](int depth) { return std::string(depth, '[') + std::string(depth, ']'); };
  EXPECT_TRUE(ParseJson(nested(kMaxJsonDepth)).is_array());
  EXPECT_THAT([&] { ParseJson(nested(kMaxJsonDepth + 1)); },
              ThrowsMessage<Error>(HasSubstr("nested")));
  EXPECT_THAT([] { ParseJson("{\n\"a\": }"); }, ThrowsMessage<Error>(HasSubstr("line 2")));
  EXPECT_THROW(ParseJson("\"\xFF\""), Error);
  EXPECT_THROW(ParseJson("1 2"), Error);
}

TEST(File, DropsAByteOrderMarkAndNamesWhatItCannotRead) {
  const test::TempDir folder;
  EXPECT_EQ(ReadTextFile(folder.Write("marked", "\xEF\xBB\xBFtext")), "text");
  EXPECT_THAT([&] { ReadTextFile(folder.Write("wide", "\xFF\xFEt")); },
              ThrowsMessage<ConfigError>(HasSubstr("UTF-16")));
  EXPECT_THAT([&] { ReadTextFile(folder.path() / "absent"); },
              ThrowsMessage<ConfigError>(HasSubstr("absent: No such file")));
  EXPECT_THROW(ReadTextFile(folder.path()), ConfigError);
}

TEST(Log, TextCannotForgeALine) { EXPECT_EQ(EscapeControls("a\nb\x1b[0mé"), "a\\x0ab\\x1b[0mé"); }

TEST(System, FormatsSizes) {
  EXPECT_EQ(FormatBytes(1023), "1023 B");
  EXPECT_EQ(FormatBytes(std::int64_t{3} << 29), "1.50 GiB");
}

}  // namespace
}  // namespace lockstep
