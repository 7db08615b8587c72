#include "instruments.h"
#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/float_mma.cuh"

namespace lockstep::bench {
namespace {

using cuda::Block;
using cuda::Thread;
using cuda::Threads;
using cuda::ptx::MultiplyInWarp;
using cuda::ptx::MultiplyInWarpGroup;

// `wgmma` reads B as two matrices of 8 columns by 8 inputs, with each column in 4 words.
struct Columns {
  std::uint32_t words[2][8][4];
};

__device__ std::uint32_t PairAt(const std::uint16_t* factors, int pair) {
  return factors[2 * pair] | std::uint32_t{factors[2 * pair + 1]} << 16;
}

// Every row of A is `a` and every column of B is `b`, so every element of C is the answer.
template <DType kType>
__device__ DotResult MultiplyBothWays(const Dot& dot) {
  const int t = Thread().x % 4;
  const std::uint32_t a[] = {PairAt(dot.a, t), PairAt(dot.a, t), PairAt(dot.a, t + 4),
                             PairAt(dot.a, t + 4)};
  const std::uint32_t b[] = {PairAt(dot.b, t), PairAt(dot.b, t + 4)};
  const auto start = std::bit_cast<float>(dot.accumulator);
  float by_warp[] = {start, start, start, start};
  MultiplyInWarp<kType>(a, b, by_warp);

  auto& columns = cuda::Shared<Columns>();
  if (Thread().x < cuda::kWarp) {
    for (int half = 0; half < 2; ++half) columns.words[half][Thread().x / 4][t] = b[half];
  }
  float by_group[] = {start, start, start, start};
  const bool has_wgmma = MultiplyInWarpGroup<kType>(a, &columns, by_group);
  return {std::bit_cast<std::uint32_t>(by_warp[0]), std::bit_cast<std::uint32_t>(by_group[0]),
          has_wgmma};
}

__global__ void Dots(const DotArgs* args) {
  const Dot& dot = args->dots[Block().x];
  const DotResult result = dot.float16 ? MultiplyBothWays<DType::kFloat16>(dot)
                                       : MultiplyBothWays<DType::kBFloat16>(dot);
  if (Thread().x == 0) args->results[Block().x] = result;
}

__global__ void Chain(const ChainArgs* args) {
  constexpr std::uint32_t kOnes = 0x3F803F80;
  const std::uint32_t a[] = {kOnes, kOnes, kOnes, kOnes};
  const std::uint32_t b[] = {kOnes, kOnes};
  float sums[4] = {};
  const int length = args->length;
#pragma unroll 16
  for (int i = 0; i < length; ++i) MultiplyInWarp<DType::kBFloat16>(a, b, sums);
  if (Thread().x == 0) *args->sum = sums[0];
}

__global__ void Stream(const StreamArgs* args) {
  static_assert(sizeof(uint4) == kStreamBytes);
  const int i = Block().x * Threads().x + Thread().x;
  reinterpret_cast<uint4*>(args->to)[i] = __ldg(reinterpret_cast<const uint4*>(args->from) + i);
}

}  // namespace

const cuda::Kernel<DotArgs> kDots{"Dots", Dots, sizeof(Columns)};
const cuda::Kernel<ChainArgs> kChain{"Chain", Chain};
const cuda::Kernel<StreamArgs> kStream{"Stream", Stream};

}  // namespace lockstep::bench
