// The log's queue, with a pipe whose reader the test plays.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <future>
#include <sstream>
#include <string>
#include <thread>
#include <utility>

#include <gmock/gmock.h>

#include "base/check.h"
#include "base/log.h"
#include "base/log_output.h"
#include "base/log_queue.h"

namespace lockstep {
namespace {

constexpr Seconds kNoHurry{600};

class LogPipe : public testing::Test {
 protected:
  LogPipe() {
    CHECK(pipe(ends_.data()) == 0, "there is no pipe");
    fcntl(writing_end(), F_SETPIPE_SZ, 4096);
  }
  ~LogPipe() override { CloseReadingEnd(); }

  int writing_end() const { return ends_[1]; }
  void CloseReadingEnd() { close(std::exchange(ends_[0], -1)); }

  // Begins to read only now, and returns all that the queue writes.
  std::string ReadAll(const LogQueue& queue) {
    auto text = std::async(std::launch::async, [this] {
      std::string all;
      std::array<char, 100> piece{};
      for (ssize_t size = 0; (size = read(ends_[0], piece.data(), piece.size())) > 0;) {
        all.append(piece.data(), size);
      }
      return all;
    });
    EXPECT_TRUE(queue.Flush(kNoHurry));
    close(writing_end());
    return text.get();
  }

 private:
  std::array<int, 2> ends_{};
};

TEST_F(LogPipe, ALateReaderGetsEveryLineThatFits) {
  fcntl(writing_end(), F_SETFL, O_NONBLOCK);  // As another user of the pipe may have left it.
  LogQueue queue(writing_end(), 1 << 20);
  std::string expected;
  for (int i = 0; i < 300; ++i) {
    const std::string line = fmt::format("{} {}\n", i, std::string(i * 20, 'x'));
    expected += line;
    queue.Push(line);
  }
  EXPECT_TRUE(ReadAll(queue) == expected);
  EXPECT_EQ(queue.dropped(), 0);
}

TEST_F(LogPipe, ABlockedLogKeepsTheNewestLinesAndCountsEachGapInItsPlace) {
  constexpr int kLines = 50'000;
  LogQueue queue(writing_end(), 10'000);
  for (int i = 0; i < kLines; ++i) queue.Push(fmt::format("{}\n", i));
  EXPECT_FALSE(queue.Flush(Seconds(0.01)));

  std::istringstream lines(ReadAll(queue));
  int next = 0;
  int reported = 0;
  std::string line;
  for (std::string each; std::getline(lines, each); line = each) {
    if (!each.starts_with("WARNING")) {
      ASSERT_EQ(each, std::to_string(next++));
      continue;
    }
    const int gap = std::stoi(each.substr(each.find_first_of("123456789")));
    next += gap;
    reported += gap;
  }
  EXPECT_EQ(line, std::to_string(kLines - 1));
  EXPECT_GT(reported, 0);
  EXPECT_EQ(queue.dropped(), reported);
}

TEST_F(LogPipe, LinesForAReaderThatHasLeftAreCounted) {
  CloseReadingEnd();
  LogQueue queue(writing_end(), 1000);
  for (int i = 0; i < 3; ++i) queue.Push("line\n");
  EXPECT_TRUE(queue.Flush(kNoHurry));
  EXPECT_EQ(queue.dropped(), 3);
  close(writing_end());
}

// Puts a pipe and a thread between the log and standard error, and logs far more than that holds.
// The thread copies a line as soon as it has read it, and then more follow than the pipe holds, so
// "the last line" arrives only if the queue is flushed.
void LogThroughANarrowPipe() {
  std::signal(SIGABRT, SIG_DFL);  // A sanitizer would report the abort that the test expects.
  std::array<int, 2> ends{};
  CHECK(pipe(ends.data()) == 0, "there is no pipe");
  std::thread([from = ends[0], to = dup(STDERR_FILENO)] {
    std::array<char, 64> piece{};
    for (ssize_t size = 0; (size = read(from, piece.data(), piece.size())) > 0;) {
      WriteAll(to, std::string_view(piece.data(), size));
    }
  }).detach();
  fcntl(ends[1], F_SETPIPE_SZ, 4096);
  dup2(ends[1], STDERR_FILENO);
  StopWaitingForLog();
  WriteLogLine(std::string(200'000, '.') + "the last line" + std::string(10'000, '.') + "\n");
}

TEST(LogDeathTest, QueuedLinesOutliveAnExitAFailedCheckAndAnUncaughtException) {
  EXPECT_EXIT((LogThroughANarrowPipe(), std::exit(0)), testing::ExitedWithCode(0), "the last line");
  EXPECT_DEATH((LogThroughANarrowPipe(), CHECK(false, "broken")), "the last line");
  EXPECT_DEATH((LogThroughANarrowPipe(), std::terminate()), "the last line");
}

TEST(Log, KeepsTextAndEscapesWhatIsNone) {
  const std::string text = "{} %s \"é\" \u00a0 \u4e2d \U0001f600 \U0010ffff";
  EXPECT_EQ(EscapeControls(text), text);
  EXPECT_EQ(EscapeControls("\xc2\x9b|\xc2\x85|\xe2\x80\xa8"), R"(\xc2\x9b|\xc2\x85|\xe2\x80\xa8)");
  EXPECT_EQ(EscapeControls(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");
  // A stray byte, an overlong line end, a surrogate, too high a number, and a cut character.
  EXPECT_EQ(EscapeControls("\x9b|\xc0\x8a|\xed\xa0\x80|\xf4\x90\x80\x80|\xe4\xb8"),
            R"(\x9b|\xc0\x8a|\xed\xa0\x80|\xf4\x90\x80\x80|\xe4\xb8)");
}

}  // namespace
}  // namespace lockstep
