// What only the emulation can tell about products on tensor cores: which kernels run.

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "base/error.h"
#include "cuda/cards.h"
#include "cuda/emulation/machine.h"
#include "cuda/storages.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/kernels/mma_products.h"
#include "ops/self_check/cases.h"

namespace lockstep::test {
namespace {

TEST(MmaLaunches, AreOneForEachFormatAndOneForAGatedUnit) {
  const Cards cards(Arithmetic::kAmpere, 1);
  const auto gpu = cuda::CreateCudaOps(
      {.arithmetic = Arithmetic::kAmpere, .graphs = false, .self_check = false});
  // A new recorder draws the same weight, and so the same order of inputs.
  const auto draw = [&](const char* storage) {
    self_check::Recorder fresh(*gpu);
    return RandomWeight(fresh, StorageNamed(storage), 8, 32);
  };
  const auto plain = draw("bfloat16");
  const auto int4 = draw("int4");
  const std::array ordered{draw("int4_ordered"), draw("int4_ordered")};
  self_check::Recorder recorder(*gpu);
  const Matrix x = recorder.RandomOperand(2, 32);
  const Matrix out = recorder.Random(2, 32);
  const Matrix gated = recorder.RandomOperand(2, 8);
  const auto into = [&](const std::unique_ptr<Weight>& weight, int part) {
    return Projection{.weight = weight.get(), .out = out.Cols(8 * part, 8)};
  };
  const auto launches = [&] {
    emulation::TheMachine().launches = 0;
    gpu->Finish();
    return emulation::TheMachine().launches;
  };

  gpu->Linear(x, std::array{into(plain, 0), into(plain, 1), into(plain, 2)});
  EXPECT_EQ(launches(), 1);
  gpu->Linear(x, std::array{into(int4, 0), into(plain, 1), into(plain, 2), into(int4, 3)});
  EXPECT_EQ(launches(), 2);
  gpu->GatedLinear(x, kSwiGlu, {.weight = int4.get(), .out = gated}, into(int4, 0));
  EXPECT_EQ(launches(), 1);
  // One more launch puts the inputs in order.
  gpu->Linear(x, std::array{into(ordered[0], 0), into(ordered[1], 1)});
  EXPECT_EQ(launches(), 2);
}

TEST(MmaLaunches, OfEveryShapeAreInTheSelfCheck) {
  const Cards cards(Arithmetic::kHopper, 1);
  const auto gpu = cuda::CreateCudaOps({.arithmetic = Arithmetic::kHopper});
  const std::vector<std::byte> zeros(2 * 32);
  for (const cuda::MmaKernels* shape :
       {&cuda::kMmaForFewRows, &cuda::kMmaForSomeRows, &cuda::kMmaForManyRows}) {
    const auto& kernel = shape->bfloat16[ToIndex(cuda::MmaMethod::kPairedInt4)];
    // The planted bug forgets the last input.
    emulation::TheMachine().substitutes = {
        {reinterpret_cast<const void*>(kernel.entry), [&](const void* given) {
           cuda::MmaArgs args = *static_cast<const cuda::MmaArgs*>(given);
           --args.products[0].factor.weight.inputs;
           kernel.entry(&args);
         }}};
    EXPECT_THAT(
        [&] { gpu->CreateWeight({zeros.data(), DType::kBFloat16, 1, 32}, Quantization::kInt4); },
        testing::ThrowsMessage<ConfigError>(testing::HasSubstr(kernel.name)));
  }
}

}  // namespace
}  // namespace lockstep::test
