// Wide heads, latents, indexers and chosen keys against the CPU's scalar recipes, bit for bit.

#include <array>
#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include <gtest/gtest.h>

#include "cuda/cards.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/math.h"
#include "ops/self_check/cases.h"
#include "support/environment.h"

namespace lockstep::test {
namespace {

class LatentKernels : public testing::TestWithParam<Arithmetic> {
 protected:
  using Recorder = self_check::Recorder;

  void SetUp() override {
    if (cards_.count() == 0) GTEST_SKIP() << "This GPU has another arithmetic.";
  }

  static void ExpectSameBits(const std::function<void(Recorder&)>& work,
                             std::int64_t wave_bytes = cuda::CudaOptions{}.wave_bytes) {
    cuda::CudaOptions options{.wave_bytes = wave_bytes, .self_check = false};
    options.arithmetic = GetParam();
    EXPECT_EQ(FirstDifference(*cuda::CreateCudaOps(options),
                              *cpu::CreateCpuOps({.arithmetic = GetParam()}), work),
              std::nullopt);
  }

  // A quick run gives each arithmetic a type of two bytes and one of one.
  static std::vector<DType> CacheTypes() {
    using enum DType;
    if (FullRun()) return {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2};
    if (GetParam() == Arithmetic::kAmpere) return {kFloat16, kFloat8E5M2};
    return {kBFloat16, kFloat8E4M3};
  }

  // Where a span of keys ends, or on tensor cores a segment.
  static int Edge() { return GetParam() == Arithmetic::kPortable ? 128 : 512; }

  Cards cards_{GetParam(), 1};
};

TEST_P(LatentKernels, AttendWithWideHeadsAndLatents) {
  for (const DType dtype : CacheTypes()) {
    const bool bytes = SizeOf(dtype) == 1;
    // Wide heads are slow to emulate, so in a quick run the two kinds of card share the shapes.
    if (!FullRun() && GetParam() == (bytes ? Arithmetic::kHopper : Arithmetic::kAmpere)) continue;
    ExpectSameBits([&](Recorder& recorder) {
      for (const KvShape& shape :
           {bytes ? KvShape{1, 2, 300, 16, dtype} : KvShape{1, 1, 512, 16, dtype},
            bytes ? KvShape{1, 1, 144, 32, dtype, 120} : KvShape{1, 1, 576, 16, dtype, 512},
            KvShape{1, 2, 22, 16, dtype, 14}}) {
        RunAttention(recorder, {.shape = shape,
                                .group = 3,
                                .stored = Edge() - 4,
                                .spec = {.scale = 0.2F, .window = 20},
                                .chunk = 2,
                                .steps = true});
      }
    });
  }
}

TEST_P(LatentKernels, ChooseKeysAndAttendToThem) {
  for (const DType dtype : CacheTypes()) {
    ExpectSameBits([&](Recorder& recorder) {
      if (SizeOf(dtype) == 1) {
        RunAttention(recorder, {.shape = {2, 2, 136, 16, dtype, 0, {2, 256, 4}},
                                .group = 2,
                                .stored = 70,
                                .spec = {.layer = 1, .scale = 0.2F, .first_position = 1},
                                .chunk = 4,
                                .steps = true,
                                .top_k = 3,
                                .index_heads = 4});
      } else {
        RunAttention(recorder, {.shape = {1, 1, 24, 32, dtype, 16, {1, 20, 1}},
                                .group = 17,
                                .stored = Edge() + 30,
                                .spec = {.scale = 0.5F},
                                .chunk = 2,
                                .top_k = Edge() + 3,
                                .index_heads = 11});
      }
    });
  }
}

TEST_P(LatentKernels, BreakTiesAndRankNansAsTheRecipeDoesInAnyWaves) {
  constexpr int kLength = 700;
  constexpr int kRows = 3;
  const auto work = [](Recorder& recorder) {
    Ops& ops = recorder.ops();
    const auto whole = [&](int rows, int cols) {
      std::vector<float> values = recorder.RandomValues(rows * cols);
      for (float& value : values) value = std::round(2 * value);
      values.back() = math::kInfinity;
      const Matrix x = recorder.Random(rows, cols);
      ops.Upload(values, x);
      return x;
    };
    const auto cache = ops.CreateKvCache({1, 1, 2, 704, DType::kBFloat16, 0, {1, 4, 1}}, 1);
    const BlockId block{};
    ops.StoreIndexKeys(whole(kLength, 4),
                       *cache->Plan(std::array{SequenceSpan{kLength, 0, {&block, 1}}}), {});
    const Matrix chosen = recorder.Random(kRows, 300);
    const Matrix q = whole(kRows, 2 * 4);
    ops.ChooseKeys(q, whole(kRows, 2),
                   *cache->Plan(std::array{SequenceSpan{kRows, kLength - kRows, {&block, 1}}}), {},
                   chosen);
    recorder.Record("a choice", chosen);
  };
  ExpectSameBits(work, /*wave_bytes=*/2 * 4 * kLength);
}

// The chunk has rows below and above the budget. On tensor cores it takes two waves.
TEST_P(LatentKernels, AttendToALongChunkInWavesOfRows) {
  const auto work = [](Recorder& recorder) {
    RunAttention(recorder, {.shape = {1, 1, 8, 16, DType::kBFloat16, 4, {1, 8, 4}},
                            .stored = 2,
                            .chunk = 520,
                            .steps = true,
                            .top_k = 128,
                            .index_heads = 2});
  };
  ExpectSameBits(work, /*wave_bytes=*/40'000);
}

TEST_P(LatentKernels, MultiplyEachHeadByItsOwnMatrix) {
  const auto work = [](Recorder& recorder) {
    RunHeadProducts(recorder, {}, std::array{1, 35});
    RunHeadProducts(recorder, {.quantization = Quantization::kInt4}, std::array{9});
  };
  ExpectSameBits(work);
  ExpectSameBits(work, /*wave_bytes=*/8000);
}

INSTANTIATE_TEST_SUITE_P(Kernels, LatentKernels,
                         testing::Values(Arithmetic::kPortable, Arithmetic::kAmpere,
                                         Arithmetic::kHopper),
                         [](const auto& each) { return std::string(NameOf(each.param)); });

}  // namespace
}  // namespace lockstep::test
