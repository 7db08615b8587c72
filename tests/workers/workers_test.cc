#include <filesystem>

#include <gtest/gtest.h>

#include "executor/step.h"
#include "harness/dice.h"
#include "harness/transcript.h"
#include "harness/workload.h"
#include "service/served_model.h"
#include "support/environment.h"
#include "workers/channel.h"
#include "workers/cores.h"
#include "workers/faults.h"
#include "workers/join.h"
#include "workers/wire.h"

namespace lockstep::test {
namespace {

using namespace workers;

template <typename Id>
std::vector<Id> Ids(int count) {
  std::vector<Id> ids;
  ids.reserve(count);
  for (int i = 0; i < count; ++i) ids.push_back(Id{3 * i});
  return ids;
}

TEST(Wire, AMaskThatHasCrossedLatelyDoesNotCrossAgain) {
  MaskCache sent;
  MaskCache received;
  Dice dice(1);
  int small = 0;
  for (int step = 0; step < 1000; ++step) {
    // A few masks recur, among more than the cache has slots for.
    const auto mask = std::make_shared<TokenMask>(500, dice.Between(0, dice.OneIn(2) ? 2 : 999));
    const LateMasks masks{{{mask, nullptr}, {}, {mask}}};
    const std::string bytes = Encode(masks, &sent);
    ASSERT_EQ(Encode(Decode<LateMasks>(bytes, &received)), Encode(masks));
    ASSERT_LT(bytes.size(), 2100);
    small += bytes.size() < 100 ? 1 : 0;
  }
  EXPECT_GT(small, 450);
}

TEST(Wire, DamagedMessagesAreRefusedOrReadWithinBounds) {
  const auto mask = std::make_shared<TokenMask>(3, 1);
  const Step step{
      .replays = {{StateId{2}, 1, {{1, StateId{5}}}}},
      .admitted = {{.tokens = Ids<TokenId>(4),
                    .options = {.logprobs = 2},
                    .tables = {Ids<BlockId>(20)}}},
      .updates = {{.committed = Ids<TokenId>(2), .changes = {{0, 1, BlockId{3}}}}},
      .spans = {{.draft = Ids<TokenId>(1), .state = StateUse{}, .masks = {mask, mask}}}};
  MaskCache sent;
  const std::string bytes = Encode(step, &sent);
  const auto reads = [](std::string_view message) {
    MaskCache masks;
    try {
      Decode<Step>(message, &masks);
    } catch (const MalformedMessage&) {
      return false;
    }
    return true;
  };
  EXPECT_TRUE(reads(bytes));
  EXPECT_FALSE(reads(bytes + "x"));
  int refused = 0;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_FALSE(reads(bytes.substr(0, at)));
    refused += reads(std::string(bytes).replace(at, 1, 1, '\xFF')) ? 0 : 1;
  }
  EXPECT_GT(refused, 10);
}

TEST(Frames, OneThatWasCutShortIsNotCompletedByTheNext) {
  const std::string frame = MakeFrame(Kind::kAnswer, "some tokens");
  std::string bytes = frame + frame.substr(0, frame.size() - 2);
  EXPECT_EQ(TakeFrame(bytes, 99)->body, "some tokens");
  EXPECT_EQ(TakeFrame(bytes, 99), std::nullopt);
  EXPECT_THROW(TakeFrame(bytes, 5), MalformedMessage);
  bytes += MakeFrame(Kind::kEnd, "");
  EXPECT_THROW(TakeFrame(bytes, 99), MalformedMessage);
}

TEST(Join, ARequestHoldsForOneSecretOneNonceAndOneDirection) {
  const std::string nonce = MakeNonce();
  const std::string message = Encode(JoinRequest{"theirs", 7, "more"});
  const std::string body = Seal(Kind::kJoin, message, nonce, "the secret");
  EXPECT_EQ(body.find("the secret"), std::string::npos);
  EXPECT_EQ(ParseJoinRequest(body, nonce, "the secret").build, 7);
  EXPECT_THROW(ParseJoinRequest(body, nonce, ""), WrongSecret);
  EXPECT_THROW(ParseJoinRequest(body, MakeNonce(), "the secret"), WrongSecret);
  EXPECT_THROW(ParseJoinRequest(Seal(Kind::kVerdict, message, nonce, ""), nonce, ""), WrongSecret);
  EXPECT_THROW(ParseJoinRequest(Seal(Kind::kJoin, "\xFF", nonce, ""), nonce, ""), MalformedMessage);
  for (std::size_t at = 0; at < body.size(); ++at) {
    std::string changed = body;
    changed[at] ^= 1;
    EXPECT_THROW(ParseJoinRequest(changed, nonce, "the secret"), WrongSecret);
    EXPECT_THROW(ParseJoinRequest(body.substr(0, at), nonce, "the secret"), WrongSecret);
  }
}

// Each rank's CPUs and threads, such as "01:2 23:2".
std::string Shares(const Topology& nodes, int usable, int ranks, std::optional<int> threads = {}) {
  std::string text;
  for (int rank = 0; rank < ranks; ++rank) {
    const CoreShare share = DivideCores(nodes, usable, rank, ranks, threads);
    for (const int cpu : share.cpus) text += std::to_string(cpu);
    text += fmt::format(":{}{}", share.threads, rank + 1 < ranks ? " " : "");
  }
  return text;
}

TEST(Cores, RanksGetTheirOwnAndStayOnANode) {
  const Topology two{{0, 1, 2, 3}, {4, 5, 6, 7}};
  EXPECT_EQ(Shares(two, 8, 1), "01234567:8");
  EXPECT_EQ(Shares(two, 8, 2), "0123:4 4567:4");
  EXPECT_EQ(Shares(two, 8, 3), "01:2 23:2 4567:2");
  EXPECT_EQ(Shares(two, 8, 4), "01:2 23:2 45:2 67:2");
  EXPECT_EQ(Shares(two, 3, 2), "0123:1 4567:1");  // Under a quota.
  EXPECT_EQ(Shares(two, 8, 4, 3), "0123:3 0123:3 4567:3 4567:3");
  EXPECT_EQ(Shares(two, 8, 2, 5), ":5 :5");
  EXPECT_EQ(Shares({{0}, {1}, {2}, {3}}, 4, 2), "01:2 23:2");
  EXPECT_EQ(Shares({{0, 1}}, 2, 3), "01:1 01:1 01:1");
  EXPECT_EQ(Shares({}, 6, 2), ":3 :3");
}

// Serves some sound requests, and among them one that meets a fault.
class FaultyRanks : public testing::TestWithParam<int> {
 protected:
  static constexpr int kRequests = 4;
  static constexpr int kFaulty = 2;

  void Run(Fault fault, Seconds timeout = Seconds(60), Seconds stall = Seconds(600)) {
    std::vector<Request> requests = MixedRequests(kRequests);
    requests[kFaulty] = {
        .prompt = {Ids<TokenId>(fault == Fault::kSegfaultOnLongChunks ? 90 : 20)},
        .sampling = {.temperature = 0.5, .seed = ToIndex(fault)},
        .stopping = {.max_tokens = fault == Fault::kLongStep ? 1 : 30, .ignore_eos = true},
        .logprobs = 1};
    ServiceOptions options{.model = Fixture("drafters/hybrid"),
                           .executor = {.threads = 1},
                           .speculation = {.num_speculative_tokens = 0}};
    const std::vector<Transcript> expected = Replies(options, requests, 1);

    options.speculation = {.num_speculative_tokens = 3, .adaptive = false};
    const auto folder = std::filesystem::read_symlink("/proc/self/exe").parent_path();
    options.workers = {.ranks = GetParam(),
                       .timeout = timeout,
                       .stall_timeout = stall,
                       .program = folder / "bin/faulty_rank"};
    // Beside a request that decodes, the clock decides how long a chunk is.
    const int at_once = fault == Fault::kSegfaultOnLongChunks ? 1 : kRequests;
    const std::vector<Transcript> actual = Replies(options, requests, at_once);
    error_ = actual[kFaulty].finish->error;
    for (int i = 0; i < kRequests; ++i) {
      if (i == kFaulty && !error_.empty()) continue;
      EXPECT_EQ(Difference(actual[i], expected[i]), std::nullopt) << "request " << i;
    }
  }

  bool FailedWith(std::string_view text) const { return error_.find(text) != std::string::npos; }

  const std::string& error() const { return error_; }
  int restarts() const { return restarts_; }

 private:
  std::vector<Transcript> Replies(const ServiceOptions& options, std::span<const Request> requests,
                                  int at_once) {
    const ServedModel model = LoadModel(options);
    Engine engine(*model.executor, model.vocabulary(), {.speculation = options.speculation});
    std::vector<Transcript> replies = Serve(engine, requests, at_once);
    restarts_ = model.executor->health().restarts;
    return replies;
  }

  std::string error_;
  int restarts_ = 0;
};

TEST_P(FaultyRanks, ARequestThatCrashesOneEveryTimeFailsAlone) {
  Run(Fault::kSegfault);
  EXPECT_TRUE(FailedWith(fmt::format("Rank {} crashed (SIGSEGV)", GetParam() - 1))) << error();
  EXPECT_GE(restarts(), 2);
}

// After a restart its tokens are a prompt, which it gets through.
TEST_P(FaultyRanks, ARequestThatCrashesOneOnlyWhileDecodingFailsAlone) {
  Run(Fault::kSegfaultWhileDecoding);
  EXPECT_TRUE(FailedWith("crashed (SIGSEGV)")) << error();
  EXPECT_LE(restarts(), 5);
}

TEST_P(FaultyRanks, ARequestThatRuinsADeviceEveryTimeFailsAlone) {
  Run(Fault::kDeviceError);
  EXPECT_TRUE(FailedWith("an illegal address on the device")) << error();
  EXPECT_GE(restarts(), 2);
}

TEST_P(FaultyRanks, AnExceptionRestartsRanksOnlyIfThereAreSeveral) {
  Run(Fault::kException);
  EXPECT_TRUE(FailedWith("a passing fault")) << error();
  EXPECT_EQ(restarts() > 0, GetParam() > 1);
}

TEST_P(FaultyRanks, DraftRowsThatCrashOneFailNoRequest) {
  Run(Fault::kSegfaultOnDraftRows);
  EXPECT_EQ(error(), "");
  EXPECT_EQ(restarts(), 2);  // With 3 drafts, and with 1.
}

// So too on a machine so slow that a whole chunk passes for a hang.
TEST_P(FaultyRanks, AChunkThatIsTooLongForOneIsCut) {
  Run(Fault::kSegfaultOnLongChunks);
  EXPECT_EQ(error(), "");
  EXPECT_EQ(restarts(), 1);
}

TEST_P(FaultyRanks, ADrafterThatCrashesOneFailsNoRequest) {
  Run(Fault::kSegfaultInDrafter);
  EXPECT_EQ(error(), "");
  EXPECT_EQ(restarts(), 1);
}

INSTANTIATE_TEST_SUITE_P(Workers, FaultyRanks, testing::Values(1, 2));

class FaultyPair : public FaultyRanks {};

TEST_P(FaultyPair, RanksThatDisagreeAreNotBelieved) {
  Run(Fault::kOtherResult);
  EXPECT_TRUE(FailedWith("Rank 1 gave another result")) << error();
}

TEST_P(FaultyPair, ALongStepIsNoDeath) {
  Run(Fault::kLongStep, kLongStepTime / 1.5);
  EXPECT_EQ(error(), "");
  EXPECT_EQ(restarts(), 0);
}

// It is blamed like a crash, so the request gets shorter drafts, and does not hang again.
TEST_P(FaultyPair, AStepThatHangsWhileHeartbeatsGoOnIsRecomputed) {
  Run(Fault::kHangOnLongDrafts, Seconds(0.4), Seconds(0));
  EXPECT_EQ(error(), "");
  EXPECT_GE(restarts(), 1);
}

INSTANTIATE_TEST_SUITE_P(Workers, FaultyPair, testing::Values(2));

}  // namespace
}  // namespace lockstep::test
