// How a start finds out what its GPU computes, and how large a step suits it.

#include "ops/cuda/kernels/probe.h"

#include <cmath>
#include <cstdint>
#include <functional>
#include <utility>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "cuda/emulated.h"
#include "cuda/emulation/machine.h"
#include "cuda/emulation/threads.h"
#include "executor/load/device.h"
#include "executor/load/load_runner.h"
#include "executor/recurrent_state.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/kernels/rows.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

using emulation::TheMachine;
using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Probe : public Emulated {
 protected:
  static Arithmetic Find(DType dtype) {
    return cuda::CreateCudaOps({.dtype = dtype, .arithmetic = std::nullopt, .self_check = false})
        ->arithmetic();
  }

  // Each thread of the probe calls `before` and `after` around its work.
  using Hook = std::function<void(const cuda::ProbeArgs&)>;
  static void Wrap(const Hook& before, const Hook& after) {
    const auto entry = cuda::kProbeTensorCores.entry;
    TheMachine().substitutes[reinterpret_cast<const void*>(entry)] = [=](const void* given) {
      const auto* const args = static_cast<const cuda::ProbeArgs*>(given);
      before(*args);
      entry(args);
      after(*args);
    };
  }
};

TEST_F(Probe, FindsTheArithmeticFromWhatTheCardComputesAndNotFromItsName) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    for (const int named : {8, 9}) {
      for (const auto& [behaves, expected] :
           {std::pair(8, Arithmetic::kAmpere), std::pair(9, Arithmetic::kHopper)}) {
        TheMachine() = {.major = named};
        Wrap([major = behaves](const auto&) { TheMachine().major = major; }, [](const auto&) {});
        EXPECT_EQ(Find(dtype), expected) << NameOf(dtype) << " on sm_" << named << "0";
      }
    }
  }
}

TEST_F(Probe, RefusesACardThatDiffersInOneBit) {
  Wrap([](const auto&) {},
       [](const cuda::ProbeArgs& args) {
         if (emulation::running.block.x != 0 || emulation::running.thread.x != 0) return;
         if (args.dtype != DType::kFloat16) return;  // Even this type may be a cache's.
         args.tiles->sums[0][0] = std::nextafter(args.tiles->sums[0][0], 0.0F);
       });
  EXPECT_THAT([] { Find(DType::kBFloat16); },
              ThrowsMessage<ConfigError>(
                  AllOf(HasSubstr(", 1 differ from ampere's"), HasSubstr("--numerics portable"))));
  EXPECT_NO_THROW(cuda::CreateCudaOps({.arithmetic = Arithmetic::kPortable, .self_check = false}));
}

// On such a card, a masked value would change the bits of attention. The least denormal has the
// stored exponent of a zero, and two of opposite signs add nothing to a block.
TEST_F(Probe, RefusesACardOnWhichAZeroProductHasASayInTheExponent) {
  for (const DType dtype : {DType::kBFloat16, DType::kFloat16}) {
    const auto give_zeros_a_say = [dtype](const cuda::ProbeArgs& args) {
      if (args.dtype != dtype) return;
      cuda::ProbeTile& tile = args.tiles[emulation::running.block.x];
      for (auto& row : tile.a) {
        for (const int k : {3, 11}) {
          if (row[k] != 0 || row[k + 4] != 0 || tile.b[0][k] != tile.b[0][k + 4]) continue;
          row[k] = 0x0001;
          row[k + 4] = 0x8001;
        }
      }
    };
    for (const int major : {8, 9}) {
      TheMachine() = {.major = major};
      Wrap(give_zeros_a_say, [](const auto&) {});
      EXPECT_THAT([] { Find(DType::kBFloat16); },
                  ThrowsMessage<ConfigError>(HasSubstr("fit no known arithmetic")))
          << NameOf(dtype) << " on sm_" << major << "0";
    }
  }
}

TEST_F(Probe, LeavesTheSelfCheckToNameThePortableArithmetic) {
  TheMachine().substitutes[reinterpret_cast<const void*>(cuda::kAdd.entry)] = [](const void*) {};
  EXPECT_THAT([] { cuda::CreateCudaOps({.arithmetic = std::nullopt}); },
              ThrowsMessage<ConfigError>(HasSubstr("Use --numerics portable")));
}

// The expected values are those of get_batch_defaults in vLLM 0.36, for its API server.
TEST(BatchDefaults, AreVllmsForEachKindOfCard) {
  const auto limits = [](const char* gpu, std::int64_t gibibytes) {
    const BatchLimits found = DefaultBatchLimits(gpu, gibibytes << 30);
    return std::pair(found.tokens, found.sequences);
  };
  EXPECT_EQ(limits("cuda:0 (NVIDIA L40S, sm_89)", 44), std::pair(2048, 256));
  EXPECT_EQ(limits("cuda:0 (NVIDIA A100-SXM4-80GB, sm_80)", 79), std::pair(2048, 256));
  EXPECT_EQ(limits("cuda:0 (NVIDIA GB10, sm_121)", 119), std::pair(2048, 256));
  EXPECT_EQ(limits("cuda:0 (NVIDIA H100 80GB HBM3, sm_90)", 79), std::pair(8192, 1024));
  EXPECT_EQ(limits("cuda:0 (NVIDIA H200, sm_90)", 139), std::pair(8192, 1024));
  EXPECT_EQ(limits("cuda:0 (NVIDIA B200, sm_100)", 178), std::pair(16384, 1024));
}

using LargeCard = Emulated;

TEST_F(LargeCard, RaisesOnlyTheLimitsThatWereNotGiven) {
  TheMachine() = {.memory_bytes = std::size_t{80} << 30};
  const auto runner = LoadRunner(Fixture("models/llama"), {.arithmetic = Arithmetic::kPortable,
                                                           .device = DeviceChoice::kCuda,
                                                           .max_model_len = 16,
                                                           .max_batch_tokens = 2048,
                                                           .blocks = 4});
  EXPECT_EQ(runner->info().batch, (BatchLimits{.tokens = 2048, .sequences = 1024}));
  EXPECT_GT(runner->info().hidden_rows, StepCost::kCpuHiddenRows);
}

TEST(BatchDefaults, OfALargeCardDoNotEnlargeTheLogOfDrafts) {
  const auto growth = [](int tokens) {
    const StateSize size{.log_floats = 16};
    return RecurrentState::LogFloats(size, 2 * tokens) / RecurrentState::LogFloats(size, tokens);
  };
  EXPECT_EQ(growth(512), 2);
  EXPECT_EQ(growth(BatchLimits{}.tokens), 1);
}

}  // namespace
}  // namespace lockstep::test
