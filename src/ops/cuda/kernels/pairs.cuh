#pragma once

#include <cstdint>

#include "ops/dtype.h"

namespace lockstep::cuda::ptx {

// a b + c for both float16s or bfloat16s of a word. It rounds once, to nearest, and keeps
// denormals.
template <DType kType>
__device__ std::uint32_t FmaPairs(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  std::uint32_t result;
  if constexpr (kType == DType::kFloat16) {
    asm("fma.rn.f16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  } else {
    asm("fma.rn.bf16x2 %0, %1, %2, %3;" : "=r"(result) : "r"(a), "r"(b), "r"(c));
  }
  return result;
}

// (word & mask) | set, in one instruction. The compiler takes two if both are constants.
__device__ inline std::uint32_t MaskAndSet(std::uint32_t word, std::uint32_t mask,
                                           std::uint32_t set) {
  std::uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xEA;" : "=r"(result) : "r"(word), "r"(mask), "r"(set));
  return result;
}

}  // namespace lockstep::cuda::ptx
