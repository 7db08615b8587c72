// What only an emulated machine can show: faults, counts of launches, and its own strictness.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdlib>
#include <set>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "base/rank_fault.h"
#include "cache/cache_manager.h"
#include "checkpoint/checkpoint_folder.h"
#include "cuda/emulated.h"
#include "cuda/emulation/machine.h"
#include "cuda/faulty_kernels.h"
#include "cuda/storages.h"
#include "executor/load/device_choice.h"
#include "executor/load/load_plan.h"
#include "executor/load/load_runner.h"
#include "ops/cuda/kernels/attention.h"
#include "ops/cuda/kernels/products.h"
#include "ops/cuda/kernels/recurrence.h"
#include "ops/cuda/kernels/rows.h"
#include "ops/cuda/launcher.h"
#include "parallel/nccl_communicator.h"
#include "parallel/ranks.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using emulation::TheMachine;
using self_check::Recorder;

template <typename Exception, typename Body>
void ExpectError(const std::string& part, const Body& body) {
  try {
    body();
    ADD_FAILURE() << "Nothing was thrown, in place of: " << part;
  } catch (const Exception& error) {
    EXPECT_NE(std::string(error.what()).find(part), std::string::npos) << error.what();
  }
}

class Emulation : public Emulated {
 protected:
  std::vector<float> Run(const cuda::Kernel<FaultyArgs>& kernel, int count, int floats = 64,
                         const cuda::Grid& grid = {{}, {64}}) {
    const auto launcher = std::make_shared<cuda::Launcher>(cuda::CudaOptions{});
    const cuda::DeviceMemory memory = launcher->Allocate(floats * sizeof(float));
    launcher->Add(kernel, grid, FaultyArgs{reinterpret_cast<float*>(memory.get()), count});
    std::vector<float> values(floats);
    launcher->Download(memory.get(), std::as_writable_bytes(std::span(values)));
    return values;
  }
};

TEST_F(Emulation, LetsTheSanitizersSeeAStrayIndex) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EQ(Run(kWriteOnePast, 32, 33).back(), 0);
  EXPECT_DEATH(Run(kWriteOnePast, 33, 33), "AddressSanitizer: use-after-poison");
  EXPECT_DEATH(Run(kWritePastSharedMemory, 63), "AddressSanitizer: heap-buffer-overflow");
  EXPECT_DEATH(Run(kMisalignedVector, 0), "misaligned address");
}

TEST_F(Emulation, KeepsTheHostOutOfDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto launcher = std::make_shared<cuda::Launcher>(cuda::CudaOptions{});
  EXPECT_DEATH(*launcher->Allocate(4) = std::byte{1}, "SEGV");
}

TEST_F(Emulation, RefusesWhatHardwareWould) {
  ExpectError<RankFault>("Configuration", [&] { Run(kReverse, 1, 64, {{1, 65536}, {64}}); });
  ExpectError<RankFault>("Configuration", [&] { Run(kReverse, 1, 64, {{}, {64, 17}}); });
  ExpectError<RankFault>("Configuration", [&] { Run(kReverse, 1, 64, {{}, {64}, 99 << 10}); });
  EXPECT_EQ(Run(kReverse, 1, 64, {{}, {64}, 98 << 10}).front(), 63);
  ExpectError<RankFault>("barrier", [&] { Run(kDivergentBarrier, 32); });
  TheMachine() = {};
  ExpectError<RankFault>("warp operation", [&] { Run(kDivergentShuffle, 16); });
}

TEST_F(Emulation, ShowsAMissingBarrierAndMemoryThatWasNeverWritten) {
  EXPECT_TRUE(std::isnan(Run(kReverse, 1, 65).back()));
  std::set<bool> first_is_lost;
  for (int launch = 0; launch < 20; ++launch) {
    EXPECT_EQ(Run(kReverse, 1).front(), 63);
    first_is_lost.insert(std::isnan(Run(kReverse, 0).front()));
  }
  EXPECT_EQ(first_is_lost.size(), 2U);
}

// Makes `kernel` run on arguments that `spoil` has changed.
template <typename Args, typename Spoil>
void Plant(const cuda::Kernel<Args>& kernel, Spoil spoil) {
  TheMachine().substitutes = {{reinterpret_cast<const void*>(kernel.entry), [=](const void* given) {
                                 Args args = *static_cast<const Args*>(given);
                                 spoil(args);
                                 kernel.entry(&args);
                               }}};
}

using SelfCheck = Emulated;

TEST_F(SelfCheck, RefusesAGpuAndNamesTheKernelWithAPlantedBug) {
  const auto start = [](const char* model) {
    LoadRunner(Fixture(model), {.dtype = DType::kBFloat16,
                                .arithmetic = Arithmetic::kPortable,
                                .quantization = Quantization::kInt4,
                                .device = DeviceChoice::kCuda,
                                .max_model_len = 16,
                                .blocks = 4,
                                .state_slots = 4});
  };
  Plant(cuda::kRmsNorm, [](cuda::NormArgs& args) { args.epsilon *= 2; });
  ExpectError<ConfigError>("differs from the scalar recipe, in the kernel RmsNorm.",
                           [&] { start("models/llama"); });
  Plant(cuda::IntegerKernelFor(cuda::Method::kInt4, false).kernel, [](cuda::ProductArgs& args) {
    args.products[0].factor.weight.format.scale_factor = std::nextafter(1.0F, 2.0F);
  });
  ExpectError<ConfigError>("Multiply<int4, many rows>", [&] { start("models/llama"); });
}

TEST_F(SelfCheck, CoversEachKindOfCacheStateAndWeightOnFirstUse) {
  const auto ops = cuda::CreateCudaOps({});
  Plant(cuda::CacheKernelsFor(DType::kFloat8E5M2).attend,
        [](cuda::AttentionArgs& args) { ++args.sight.window; });
  ExpectError<ConfigError>("Attend<fp8_e5m2>",
                           [&] { ops->CreateKvCache({1, 1, 8, 16, DType::kFloat8E5M2}, 1); });
  Plant(cuda::kMergeSpans, [](cuda::AttentionArgs& args) { args.sinks = nullptr; });
  ExpectError<ConfigError>("MergeSpans", [&] { ops->CreateKvCache({1, 1, 8}, 1); });
  Plant(cuda::kSaveHistory, [](cuda::ConvArgs& args) { args.run_count = 1; });
  ExpectError<ConfigError>("SaveHistory", [&] { ops->PrepareDeltaNet({1, 1, 8, 8, 4}); });
  Plant(cuda::kPrepareScan, [](cuda::ScanArgs& args) { args.limits = {}; });
  ExpectError<ConfigError>("PrepareScan", [&] { ops->PrepareScan({1, 1, 8, 8}); });
  Plant(cuda::kEmbed, [](cuda::EmbedArgs& args) { args.table.input_order = nullptr; });
  Recorder recorder(*ops);
  ExpectError<ConfigError>("kernel Embed.",
                           [&] { RandomWeight(recorder, StorageNamed("int4_ordered"), 1, 256); });
}

using Steps = Emulated;

TEST_F(Steps, ReplayAsGraphsWithTheSameBitsUnlessTheyAreEager) {
  const auto run = [](DeviceChoice device, bool graphs) {
    const auto runner =
        LoadRunner(Fixture("models/qwen3_moe"), {.arithmetic = Arithmetic::kPortable,
                                                 .device = device,
                                                 .cuda_graphs = graphs,
                                                 .max_model_len = 64,
                                                 .blocks = 4});
    CacheManager cache(runner->info().cache, /*prefix_caching=*/false);
    SequenceCache sequence;
    EXPECT_TRUE(cache.TryOpen(sequence, "", {}, 64, 64, 0));
    cache.Grow(sequence, 64);
    std::vector<BatchResult> results;
    int start = 0;
    for (const int rows : {1, 1, 4, 4, 1, 3, 1, 3}) {
      // From the fifth step on, each has a padded size that was seen twice.
      if (Count(results) == 4) TheMachine() = {};
      const BatchEntry entry{.start = start,
                             .tokens = std::vector(rows, TokenId{start}),
                             .tables = sequence.tables(),
                             .samples = std::vector(rows, SampleSpec{.top_logprobs = 1})};
      results.push_back(runner->Run({.entries = {entry}}));
      start += rows;
    }
    return results;
  };
  const auto expected = run(DeviceChoice::kCpu, false);

  EXPECT_EQ(run(DeviceChoice::kCuda, true), expected);
  EXPECT_EQ(TheMachine().graph_launches, 4);
  EXPECT_EQ(TheMachine().launches, 0);
  // One wait for each step, and less comes back than a single row of logits.
  EXPECT_EQ(TheMachine().waits, 4);
  EXPECT_LT(TheMachine().downloaded_bytes, 512);

  EXPECT_EQ(run(DeviceChoice::kCuda, false), expected);
  EXPECT_EQ(TheMachine().graph_launches, 0);
  EXPECT_GT(TheMachine().launches, 100);
}

TEST_F(Steps, EndInARankFaultIfTheDeviceFails) {
  const auto ops = cuda::CreateCudaOps({.self_check = false});
  Recorder recorder(*ops);
  const Matrix x = recorder.Random(2, 8);
  ops->Glu(kSwiGlu, x, x, x);
  TheMachine().fault = "an uncorrectable ECC error";
  ExpectError<RankFault>("an uncorrectable ECC error", [&] { ops->Finish(); });
}

TEST_F(Steps, EndInARankFaultIfAnotherRankStaysSilent) {
  std::vector<RankGroup> group = MakeGroup(2);
  std::array<std::unique_ptr<cuda::CudaOps>, 2> ops;
  std::array<std::unique_ptr<Communicator>, 2> links;
  group[0].timeout = Seconds(FullRun() ? 5 : 2);
  OnEachRank(2, [&](int rank) {
    ops[rank] = cuda::CreateCudaOps({.index = rank, .self_check = false});
    links[rank] = ConnectNccl(*ops[rank], group[rank]);
  });
  Recorder recorder(*ops[0]);
  const std::array bounds{0, 3, 8};
  links[0]->AllGather(std::array{SplitMatrix{recorder.Random(2, 8), bounds}});
  ExpectError<RankFault>("for the other GPUs", [&] { ops[0]->Finish(); });
}

using Start = Emulated;

TEST_F(Start, NeverFallsBackToTheCpuInSilence) {
  using enum DeviceChoice;
  const TempDir bare;
  const TempDir equipped;
  equipped.Write("sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n");
  equipped.Write("sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n");
  EXPECT_EQ(ChooseGpus(kAuto, equipped.path()), 2);
  EXPECT_EQ(ChooseGpus(kCpu, equipped.path()), 0);

  setenv("CUDA_VISIBLE_DEVICES", "1", 1);
  EXPECT_EQ(ChooseGpus(kAuto, equipped.path()), 1);
  setenv("CUDA_VISIBLE_DEVICES", "7", 1);
  ExpectError<ConfigError>("DEVICES=\"7\"", [&] { ChooseGpus(kAuto, equipped.path()); });
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  EXPECT_EQ(ChooseGpus(kAuto, equipped.path()), 0);
  unsetenv("CUDA_VISIBLE_DEVICES");

  TheMachine().has_driver = false;
  EXPECT_EQ(ChooseGpus(kAuto, bare.path()), 0);
  ExpectError<ConfigError>("driver is missing", [&] { ChooseGpus(kAuto, equipped.path()); });
  ExpectError<ConfigError>("driver is missing", [&] { ChooseGpus(kCuda, bare.path()); });

  TheMachine() = {.major = 7};
  ExpectError<ConfigError>("sm_70) is too old", [] { cuda::CreateCudaOps({}); });
}

TEST_F(Start, FillsItsShareOfAllTheGpusMemory) {
  constexpr std::int64_t kGiB = std::int64_t{1} << 30;
  const auto planned_gib = [](double share) {
    const LoadPlan plan =
        PlanFromConfig(CheckpointFolder("bench/shapes/qwen3-0.6b"),
                       {.device = DeviceChoice::kCuda, .memory_utilization = share});
    const MemoryNeeds& needs = plan.needs;
    return static_cast<double>(needs.weight_bytes + needs.scratch_bytes +
                               plan.memory.cache.blocks * needs.block_bytes()) /
           kGiB;
  };
  TheMachine() = {.memory_bytes = 80 * kGiB, .foreign_bytes = 20 * kGiB};
  EXPECT_NEAR(planned_gib(0.5), 40, 0.01);
  EXPECT_NEAR(planned_gib(0.9), 60, 0.01);
}

}  // namespace
}  // namespace lockstep::test
