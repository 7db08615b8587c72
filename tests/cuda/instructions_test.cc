// The emulation's tensor-core instructions, against real cards and the PTX manual.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>
#include <optional>

#include <cuda_runtime.h>
#include <gtest/gtest.h>

#include "cuda/emulation/machine.h"
#include "cuda/faulty_kernels.h"
#include "ops/cuda/kernels/float_mma.cuh"
#include "ops/cuda/kernels/tiles.cuh"
#include "ops/tensor_core_recordings.h"

namespace lockstep::test {
namespace {

class Instructions : public testing::Test {
 protected:
  ~Instructions() override { emulation::TheMachine() = {}; }
};

TEST_F(Instructions, MmaGivesTheBitsThatWereRecordedOnFourKindsOfCard) {
  const auto recordings = ReadTensorCoreRecordings();
  if (recordings.empty()) GTEST_SKIP() << "$LOCKSTEP_TEST_DATA has no tensor_cores/";
  for (const TensorCoreRecording& recording : recordings) {
    emulation::TheMachine().major = recording.core.block == recipe::kAmpere.block ? 8 : 9;
    int equal = 0;
    // A warp's case g is column g of B, and row g or g + 8 of A.
    const auto kernel = [&] {
      const unsigned g = threadIdx.x / 4;
      const unsigned t = threadIdx.x % 4;
      const unsigned i = blockIdx.x % 2;
      const RecordedDot& dot = recording.cases.at(8 * blockIdx.x + g);
      std::uint32_t a[4] = {};
      std::uint32_t b[2] = {};
      for (unsigned h = 0; 8 * h < dot.a.size(); ++h) {
        const unsigned k = 8 * h + 2 * t;
        a[2 * h + i] = dot.a[k] | dot.a[k + 1] << 16;
        b[h] = dot.b[k] | dot.b[k + 1] << 16;
      }
      float c[4] = {};
      c[2 * i + g % 2] = std::bit_cast<float>(dot.accumulator);
      recording.dtype == DType::kFloat16 ? cuda::ptx::MultiplyInWarp<DType::kFloat16>(a, b, c)
                                         : cuda::ptx::MultiplyInWarp<DType::kBFloat16>(a, b, c);
      if (t == g / 2 && std::bit_cast<std::uint32_t>(c[2 * i + g % 2]) == dot.result) ++equal;
    };
    EXPECT_EQ(emulation::RunGrid({5000 / 8}, {32}, 0, kernel), std::nullopt);
    EXPECT_EQ(equal, 5000) << recording.name;
  }
}

TEST_F(Instructions, LdmatrixDealsRowsOrColumnsToLanes) {
  const auto kernel = [] {
    // Element [r][c] of matrix m is 64 m + 8 r + c.
    auto* const row = static_cast<std::uint16_t*>(emulation::running.shared) + 8 * threadIdx.x;
    std::iota(row, row + 8, 8 * threadIdx.x);
    std::uint32_t plain[4];
    std::uint32_t transposed[2];
    cuda::ptx::LoadMatrices<4>(row, plain);
    cuda::ptx::LoadMatrices<2, true>(threadIdx.x < 16 ? row : nullptr, transposed);
    if (threadIdx.x != 4 * 5 + 3) return;
    EXPECT_EQ(plain[2], (128 + 8 * 5 + 6U) | (128 + 8 * 5 + 7U) << 16);
    EXPECT_EQ(transposed[1], (64 + 8 * 6 + 5U) | (64 + 8 * 7 + 5U) << 16);
  };
  EXPECT_EQ(emulation::RunGrid({}, {32}, 512, kernel), std::nullopt);
  EXPECT_EQ(emulation::RunGrid({}, {32}, 512,
                               [] {
                                 std::uint32_t out[1];
                                 cuda::ptx::LoadMatrices<1>(
                                     static_cast<std::byte*>(emulation::running.shared) + 8, out);
                               }),
            "a misaligned address in shared memory");
}

TEST_F(Instructions, ACopyLandsOnlyAtTheWaitThatCoversIt) {
  using Landed = std::array<std::uint32_t, 3>;
  constexpr std::uint32_t kNotYet = 0xFFFFFFFF;
  const auto kernel = [&] {
    auto* const shared = static_cast<uint4*>(emulation::running.shared);
    const auto landed = [&] { return Landed{shared[0].w, shared[1].w, shared[2].w}; };
    for (int i = 0; i < 3; ++i) {
      shared[i].w = 7;
      cuda::ptx::CopyAsync(shared + i, nullptr, 0);
      if (i < 2) cuda::ptx::CommitCopies();
    }
    EXPECT_EQ(landed(), (Landed{kNotYet, kNotYet, kNotYet}));
    cuda::ptx::WaitForCopies<1>();
    EXPECT_EQ(landed(), (Landed{0, kNotYet, kNotYet}));
    cuda::ptx::WaitForCopies<0>();
    EXPECT_EQ(landed(), (Landed{0, 0, kNotYet}));
  };
  EXPECT_EQ(emulation::RunGrid({}, {}, 48, kernel), std::nullopt);
}

TEST_F(Instructions, LargeSharedMemoryNeedsAnOptIn) {
  const auto* const entry = reinterpret_cast<const void*>(kDivergentShuffle.entry);
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaSetDevice(1), cudaSuccess);
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  const auto launch = [&](int bytes) {
    void* args = nullptr;
    void* parameters[] = {static_cast<void*>(&args)};
    return cudaLaunchKernel(entry, {}, {}, parameters, bytes, stream);
  };
  const auto allow = [&](int bytes) {
    return cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
  };
  EXPECT_EQ(launch((48 << 10) + 1), cudaErrorInvalidConfiguration);
  EXPECT_EQ(allow(100 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(allow(99 << 10), cudaSuccess);
  EXPECT_EQ(launch(99 << 10), cudaSuccess);
  allow(48 << 10);
  cudaStreamDestroy(stream);
}

}  // namespace
}  // namespace lockstep::test
