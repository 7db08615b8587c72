// Several emulated GPUs: what they send each other, and how they capture steps together.

#include "parallel/ranks.h"

#include <array>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <string>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "base/rank_fault.h"
#include "cuda/emulated.h"
#include "cuda/emulation/machine.h"
#include "cuda/emulation/nccl.h"
#include "executor/load/load_runner.h"
#include "parallel/nccl_communicator.h"
#include "parallel/nccl_library.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using emulation::TheMachine;
using emulation::TheNcclCounts;
using testing::HasSubstr;
using testing::ThrowsMessage;

class GpuRanks : public Emulated {
 protected:
  static constexpr std::array kHalves{0, 32, 64};

  GpuRanks() {
    TheMachine() = {.memory_bytes = 64 << 20};  // An exchange then has room for 64 KiB.
  }

  void Connect() {
    const std::vector<RankGroup> group = MakeGroup(2);
    OnEachRank(2, [&](int rank) {
      ops_[rank] = cuda::CreateCudaOps({.index = rank, .self_check = false});
      links_[rank] = ConnectNccl(*ops_[rank], group[rank]);
      buffers_[rank] = ops_[rank]->Allocate(2 * kMostRows * 64);
    });
  }

  // Exchanges the halves of `rows` rows in `dtype`, and checks what arrives. Rank 1 first launches
  // `extra` kernels more than rank 0.
  void Step(int rows, DType dtype = DType::kFloat32, int extra = 0) {
    ++steps_;
    OnEachRank(2, [&](int rank) {
      std::vector<float> expected(rows * 64);
      std::vector<float> values(expected.size());
      for (int i = 0; i < Count(values); ++i) {
        expected[i] = static_cast<float>((i + steps_) % 251);
        values[i] = i / 32 % 2 == rank ? expected[i] : -1;
      }
      cuda::CudaOps& ops = *ops_[rank];
      const Matrix wide{buffers_[rank].get(), rows, 64, 64};
      const Matrix shared{buffers_[rank].get() + kMostRows * 64, rows, 64, 64, dtype};
      ops.Upload(values, wide);
      for (int i = 0; i <= rank * extra; ++i) ops.Copy(wide, shared);
      links_[rank]->AllGather(std::array{SplitMatrix{shared, kHalves}});
      ops.Copy(shared, wide);
      ops.Download(wide, values);
      EXPECT_EQ(values, expected) << "step " << steps_ << " on rank " << rank;
    });
  }

  void ExpectCounts(int captures, int replayed_steps) const {
    for (const auto& ops : ops_) {
      EXPECT_EQ(ops->counts().captures, captures) << "after step " << steps_;
      EXPECT_EQ(ops->counts().replayed_steps, replayed_steps) << "after step " << steps_;
    }
  }

  static constexpr int kMostRows = 600;
  std::array<std::unique_ptr<cuda::CudaOps>, 2> ops_;
  std::array<std::unique_ptr<Communicator>, 2> links_;
  std::array<Buffer, 2> buffers_;
  int steps_ = 0;
};

TEST_F(GpuRanks, SendOperandsInTheirSixteenBits) {
  Connect();
  const auto sent_by = [&](DType dtype) {
    const std::int64_t before = TheNcclCounts().sent_bytes;
    Step(8, dtype);
    return TheNcclCounts().sent_bytes - before;
  };
  const std::int64_t wide = sent_by(DType::kFloat32);
  EXPECT_EQ(wide - sent_by(DType::kBFloat16), 8 * 64 * 2);
}

TEST_F(GpuRanks, HaveUsedEverySizeOfExchangeBeforeTheFirstStep) {
  Connect();
  const std::int64_t connections = TheNcclCounts().connections;
  const std::int64_t available = ops_[0]->Memory().available;
  // The last two take several waves, of which one is empty.
  for (const int rows : {1, 2, 3, 7, 16, 31, 33, 65, 256, 257, kMostRows}) Step(rows);
  EXPECT_EQ(TheNcclCounts().connections, connections);
  EXPECT_EQ(ops_[0]->Memory().available, available);
}

TEST_F(GpuRanks, CaptureAStepOnlyWhenItRecursOnAll) {
  Connect();
  for (const int extra : {0, 1, 2}) Step(4, DType::kFloat32, extra);
  ExpectCounts(0, 0);
  for (const int extra : {1, 0}) Step(3, DType::kFloat32, extra);
  ExpectCounts(2, 2);
  // The two graphs are equal on rank 0, which must still take the one that rank 1 takes.
  for (const int extra : {0, 1, 3, 1}) Step(4, DType::kFloat32, extra);
  ExpectCounts(2, 5);
}

TEST_F(GpuRanks, AllGoWithoutAGraphIfOneHasNoMemoryForIt) {
  Connect();
  Step(4);
  Buffer rest = ops_[1]->Allocate(ops_[1]->Memory().available / sizeof(float));
  Step(4);
  ExpectCounts(0, 0);
  rest.reset();
  Step(4);
  ExpectCounts(1, 1);
}

TEST_F(GpuRanks, GiveUpOnARankThatNeverJoins) {
  RankGroup alone{.size = 2, .timeout = Seconds(0.002)};
  alone.exchange = [](const std::string& value) { return std::vector(2, value); };
  const auto ops = cuda::CreateCudaOps({.self_check = false});
  EXPECT_THAT([&] { ConnectNccl(*ops, alone); },
              ThrowsMessage<ConfigError>(HasSubstr("rank 0 waited 0.01 s for the others")));
}

// The emulation stops the program if a communicator ends before its graphs.
TEST_F(GpuRanks, DropTheirGraphsAndTheirLinkWhenAnExchangeFails) {
  Connect();
  Step(4);
  Step(4);
  OnEachRank(2, [&](int rank) {
    const Matrix unequal{buffers_[rank].get(), 1 + rank, 64, 64};
    links_[rank]->AllGather(std::array{SplitMatrix{unequal, kHalves}});
    EXPECT_THAT([&] { ops_[rank]->Finish(); }, ThrowsMessage<RankFault>(HasSubstr("NCCL failed")));
    EXPECT_THAT([&] { ops_[rank]->Finish(); }, ThrowsMessage<RankFault>(HasSubstr("has lost")));
  });
}

class ThreeGpus : public Emulated, public testing::WithParamInterface<const char*> {};

TEST_P(ThreeGpus, ReplayAStepAsOneGraphFromOneCaptureWhateverItsTokens) {
  const auto model = Fixture("parallel") / GetParam();
  constexpr int kRanks = 3;
  TheMachine() = {.gpus = kRanks};
  ExecutorOptions options{.arithmetic = Arithmetic::kAmpere,
                          .dummy_weights = true,
                          .threads = 1,
                          .max_model_len = 16,
                          .max_batch_tokens = 16,
                          .blocks = 8,
                          .state_slots = 4};
  const auto cpu = LoadRunner(model, options);
  options.device = DeviceChoice::kCuda;
  const std::vector<RankGroup> group = MakeGroup(kRanks);
  std::array<std::unique_ptr<Runner>, kRanks> gpus;
  OnEachRank(kRanks, [&](int rank) { gpus[rank] = LoadRunner(model, options, group[rank]); });
  const auto run = [&](const std::vector<int>& tokens) {
    BatchEntry entry{.samples = std::vector(tokens.size(), SampleSpec{.top_logprobs = 1})};
    const CacheLayout& cache = cpu->info().cache;
    for (int i = 0; i < cache.groups(); ++i) entry.tables.push_back({BlockId{i}});
    if (cache.state_slots > 0) entry.state = StateUse{};
    for (const int token : tokens) entry.tokens.push_back(TokenId{token});
    const BatchResult expected = cpu->Run({.entries = {entry}});
    OnEachRank(kRanks,
               [&](int rank) { EXPECT_EQ(gpus[rank]->Run({.entries = {entry}}), expected); });
  };

  run({0});  // A mixture's first step also uploads its tables of experts.
  // The ranks hold the tokens from 0, 160 and 320 on.
  run({1, 2, 3, 4});
  const std::int64_t before = TheNcclCounts().captured_gathers;
  run({170, 171, 172, 173});
  const std::int64_t captured = TheNcclCounts().captured_gathers;
  EXPECT_GT(captured, before);

  TheMachine() = {.gpus = kRanks};
  const std::int64_t direct = TheNcclCounts().direct_gathers;
  run({499, 498, 497, 496});
  run({499, 1, 170, 2});
  run({3, 400, 401});
  EXPECT_EQ(TheNcclCounts().captured_gathers, captured);
  EXPECT_EQ(TheMachine().graph_launches, kRanks * 3);
  EXPECT_EQ(TheMachine().launches, 0);
  EXPECT_EQ(TheNcclCounts().direct_gathers - direct, kRanks * 3);  // The votes.
}

INSTANTIATE_TEST_SUITE_P(Models, ThreeGpus, testing::Values("dense", "hybrid", "gpt_oss"),
                         [](const auto& each) { return std::string(each.param); });

TEST(PipsNccl, IsFoundInAnEnvironmentOnThePath) {
  const TempDir folder;
  const auto file = folder.Write("lib/python3.12/site-packages/nvidia/nccl/lib/libnccl.so.2", "");
  const std::string path = std::getenv("PATH");
  const auto find_on = [&](const std::filesystem::path& programs) {
    setenv("PATH", ("/nowhere/bin::" + programs.string()).c_str(), 1);
    auto found = FindPipsNccl();
    setenv("PATH", path.c_str(), 1);
    return found;
  };
  EXPECT_EQ(find_on(folder.path() / "bin"), file);
  EXPECT_EQ(find_on(folder.path() / "bin/"), file);
  EXPECT_FALSE(find_on(relative(folder.path()) / "bin").value_or("/").is_relative());
}

}  // namespace
}  // namespace lockstep::test
