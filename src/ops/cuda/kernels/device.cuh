#pragma once

#include <bit>
#include <cstdint>

#include <cuda_runtime.h>

#include "base/ids.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/cuda/kernels/ptx.cuh"
#include "ops/cuda/kernels/tiles.cuh"
#include "ops/dtype.h"
#include "ops/math.h"

// The small parts of which kernels are made.
namespace lockstep::cuda {

inline constexpr unsigned kWholeWarp = 0xFFFFFFFF;

// Of a lane sum (docs/internals/arithmetic.md), and of the runs of a row that SumExp takes at once.
inline constexpr int kLanes = 16;
inline constexpr int kExpRun = 1024;

// CUDA's own indices are unsigned, and so would be all arithmetic on them.
struct Index {
  int x;
  int y;
  int z;
};

template <typename Builtin>
__device__ Index Signed(Builtin index) {
  return {static_cast<int>(index.x), static_cast<int>(index.y), static_cast<int>(index.z)};
}
__device__ inline Index Thread() { return Signed(threadIdx); }
__device__ inline Index Threads() { return Signed(blockDim); }
__device__ inline Index Block() { return Signed(blockIdx); }
__device__ inline Index Blocks() { return Signed(gridDim); }

template <typename T>
__device__ T& Shared() {
  return *static_cast<T*>(ptx::SharedMemory());
}

// What a launch adds to the shared memory that holds a T.
template <typename T>
__device__ float* SharedBeyond() {
  static_assert(sizeof(T) % sizeof(float4) == 0);
  return reinterpret_cast<float*>(&Shared<T>() + 1);
}

// Ends a lane sum in each half of a warp: lane i takes lane i + 8, then i + 4, i + 2 and i + 1.
// Addition commutes, so every lane gets the bits of the first.
__device__ inline float FoldLanes(float lane) {
#pragma unroll
  for (int half = kLanes / 2; half > 0; half /= 2) lane += __shfl_xor_sync(kWholeWarp, lane, half);
  return lane;
}

// The lane sum of exp(row - shift) over one run, for each half of a warp. A run past the end gives
// zero.
__device__ inline float SumExp(const float* row, int count, int run, float shift) {
  const int end = min(count, (run + 1) * kExpRun);
  float sum = 0;
#pragma unroll 4
  for (int i = run * kExpRun + Thread().x % kLanes; i < end; i += kLanes) {
    sum += math::Exp(row[i] - shift);
  }
  return FoldLanes(sum);
}

// One 128-bit load of what no running kernel writes.
__device__ inline void LoadWords(const uint4* from, std::uint32_t* words) {
  const uint4 loaded = __ldg(from);
  words[0] = loaded.x;
  words[1] = loaded.y;
  words[2] = loaded.z;
  words[3] = loaded.w;
}

__device__ inline void WidenHalves(std::uint32_t pair, float* out) {
  out[0] = ptx::WidenHalf(static_cast<std::uint16_t>(pair));
  out[1] = ptx::WidenHalf(static_cast<std::uint16_t>(pair >> 16));
}

// Bytes 2 i and 2 i + 1 of `word`, as the upper bytes of two float16s.
__device__ inline std::uint32_t SpreadBytes(std::uint32_t word, int i) {
  return __byte_perm(word, 0, i == 0 ? 0x1404 : 0x3424);
}

// Two spread E4M3 codes as float16s that are 256 times too small. A NaN reads as a number.
__device__ inline std::uint32_t ShiftE4M3(std::uint32_t pair) {
  return (pair & 0x80008000) | (pair & 0x7F007F00) >> 1;
}

// Bytes 2 i and 2 i + 1 of `codes`, which are of either FP8 type, as two float16s.
__device__ inline std::uint32_t WidenBytePair(DType dtype, std::uint32_t codes, int i) {
  constexpr std::uint32_t kTwice256 = 0x5C005C00;
  const std::uint32_t spread = SpreadBytes(codes, i);
  if (dtype == DType::kFloat8E5M2) return spread;
  // Only a NaN, all ones, carries into the top bit of the exponent.
  const std::uint32_t pair = ShiftE4M3(spread);
  return ptx::MultiplyHalfPairs(pair | ((pair + 0x00800080) & 0x40004000), kTwice256);
}

// The numbers in one word.
template <DType kType>
__device__ void WidenWord(std::uint32_t word, float* out) {
  if constexpr (kType == DType::kFloat32) {
    out[0] = std::bit_cast<float>(word);
  } else if constexpr (kType == DType::kFloat16) {
    WidenHalves(word, out);
  } else if constexpr (kType == DType::kBFloat16) {
    out[0] = std::bit_cast<float>(word << 16);
    out[1] = std::bit_cast<float>(word & 0xFFFF0000);
  } else if constexpr (kType == DType::kFloat8E5M2) {
    WidenHalves(SpreadBytes(word, 0), out);
    WidenHalves(SpreadBytes(word, 1), out + 2);
  } else {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      // Only a NaN, all ones, carries into the top bit of the exponent.
      const std::uint32_t pair = ShiftE4M3(SpreadBytes(word, i));
      WidenHalves(pair | ((pair + 0x00800080) & 0x40004000), out + 2 * i);
      out[2 * i] *= 256;
      out[2 * i + 1] *= 256;
    }
  }
}

}  // namespace lockstep::cuda
