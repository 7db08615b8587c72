#include "workers/rank_process.h"

#include <gtest/gtest.h>

namespace lockstep::workers {
namespace {

// It prints its arguments to its standard output, which is thus not the one of this process.
TEST(RankProcess, PrintsThroughItsParentsLog) {
  testing::internal::CaptureStderr();
  {
    auto [ours, theirs] = Socket::Pair();
    const RankProcess echo("/bin/echo", theirs);
    theirs = {};
    while (!Poll(ours, POLLRDHUP, Seconds(600))) continue;
  }
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "worker --rank\n");
}

}  // namespace
}  // namespace lockstep::workers
