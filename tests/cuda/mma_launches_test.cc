// What only the emulation can tell about tensor cores: which kernels run.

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
#include "ops/cuda/kernels/mma_attention.h"
#include "ops/cuda/kernels/mma_products.h"
#include "ops/self_check/cases.h"
#include "support/full_test.h"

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

TEST(MmaLaunches, OfAttentionAreThreeWhoseGridsServeAnyContext) {
  const Cards cards(Arithmetic::kHopper, 1);
  const auto gpu = cuda::CreateCudaOps({.arithmetic = Arithmetic::kHopper, .self_check = false});
  self_check::Recorder recorder(*gpu);
  const auto cache = gpu->CreateKvCache({1, 2, 8}, 1);
  const std::vector blocks(4096, BlockId{0});
  const Matrix x = recorder.Random(107, 16);
  const Matrix out = recorder.RandomOperand(107, 16);
  const Vector gain = recorder.RandomVector(8);
  const Vector factors = recorder.RandomVector(16);
  const HeadTransform all{&gain, 1e-6F, recorder.Random(107, 8), &factors};
  const auto step = [&](int context) {
    const std::array spans{SequenceSpan{1, context, blocks}, SequenceSpan{100, context, blocks},
                           SequenceSpan{6, context / 2, blocks}};
    gpu->Attention(x, x, x, *cache->Plan(spans),
                   {.query = all, .key = all, .value = all, .result_factors = &factors, .gate = x},
                   out);
    gpu->Finish();
  };
  emulation::TheMachine() = {.runs_kernels = false};
  step(0);
  EXPECT_EQ(emulation::TheMachine().launches, 3);
  for (const int context : {600, 5000, 60000}) step(context);
  EXPECT_EQ(emulation::TheMachine().graph_launches, 3);
  EXPECT_EQ(gpu->counts().captures, 1);
}

TEST(MmaLaunches, OfAttentionAreInTheSelfCheck) {
  const Cards cards(Arithmetic::kHopper, 1);
  const auto gpu = cuda::CreateCudaOps({.arithmetic = Arithmetic::kHopper});
  const auto expect_caught = [&]<typename Args>(const cuda::Kernel<Args>& kernel, auto spoil) {
    emulation::TheMachine().substitutes = {
        {reinterpret_cast<const void*>(kernel.entry), [&](const void* given) {
           Args args = *static_cast<const Args*>(given);
           spoil(args);
           kernel.entry(&args);
         }}};
    EXPECT_THROW(gpu->CreateKvCache({1, 1, 8}, 1), ConfigError) << kernel.name;
  };
  expect_caught(cuda::kPrepareHeads, [](cuda::PrepareArgs& args) { args.key.epsilon *= 2; });
  expect_caught(cuda::AttendTilesFor(DType::kBFloat16, 8, false),
                [](cuda::TileArgs& args) { args.gate = {}; });
  expect_caught(cuda::kMergeSegments, [](cuda::TileArgs& args) { args.sinks = nullptr; });
  emulation::TheMachine().substitutes.clear();
  EXPECT_NO_THROW(gpu->CreateKvCache({1, 1, 8}, 1));
}

// The emulation refuses a grid that a card would. Widths that enter no grid are small.
FULL_TEST(MmaLaunches, FitACardAtTheLargestVocabularyBatchAndContext) {
  constexpr int kVocabulary = 1 << 18;
  constexpr int kRows = 16384;
  constexpr int kContext = 1 << 20;
  const Cards cards(Arithmetic::kHopper, 1);
  emulation::TheMachine().runs_kernels = false;
  const auto gpu = cuda::CreateCudaOps({.arithmetic = Arithmetic::kHopper, .self_check = false});
  self_check::Recorder recorder(*gpu);

  const auto head = RandomWeight(recorder, {}, kVocabulary, 8);
  for (const int rows : {1, 9}) {
    const Matrix logits = recorder.Random(rows, kVocabulary);
    gpu->Linear(recorder.Random(rows, 8), std::array{Projection{head.get(), nullptr, logits}});
    std::vector<Sample> samples(rows);
    gpu->SampleRows(logits, std::vector<SampleSpec>(rows), samples);
  }

  const auto cache = gpu->CreateKvCache({1, 8, 2}, 1);
  const std::vector blocks(kContext / 16, BlockId{0});
  const Matrix x = recorder.Random(kRows, 16);
  const std::array prompt{SequenceSpan{kRows, kContext - kRows, blocks}};
  gpu->Attention(x, x, x, *cache->Plan(prompt), {}, recorder.RandomOperand(kRows, 16));
  RunMixture(recorder,
             {.storages = std::array{self_check::Storage{}},
              .experts = 16,
              .top_k = 10,
              .hidden = 8,
              .width = 8},
             std::array{kRows});
  EXPECT_NO_THROW(gpu->Finish());
  EXPECT_GT(emulation::TheMachine().launches, 20);
}

}  // namespace
}  // namespace lockstep::test
