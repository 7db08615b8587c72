#pragma once

#include <cstdint>

#include "ops/dtype.h"

// The tensor cores' instructions for float16 and bfloat16, whose recipes are in ops/tensor_core.h.
namespace lockstep::cuda::ptx {

// C += A B for a whole warp, with A of [16, 16] and B of [16, 8]. Lane 4 g + t holds
// A[g + 8 i][8 h + 2 t] and its right neighbour in a[2 h + i], B[8 h + 2 t][g] and the one below it
// in b[h], and C[g + 8 i][2 t + j] in c[2 i + j].
template <DType kType>
__device__ void MultiplyInWarp(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                               float (&c)[4]) {
#define LOCKSTEP_MMA(type)                                                       \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type            \
               ".f32 "                                                           \
               "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                  \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]))
  if constexpr (kType == DType::kFloat16) {
    LOCKSTEP_MMA("f16");
  } else {
    LOCKSTEP_MMA("bf16");
  }
#undef LOCKSTEP_MMA
}

// The same for a block of four warps, each with 16 rows of A and C. `b` is in shared memory, where
// the block may just have written it: B[8 h + k][n] is its number 64 h + 8 n + k. Unless the code
// is compiled for sm_90a, this does nothing and returns false.
template <DType kType>
__device__ bool MultiplyInWarpGroup(const std::uint32_t (&a)[4], const void* b, float (&c)[4]) {
#ifdef __CUDA_ARCH_FEAT_SM90_ALL
  // The address and both strides between matrices of 8 by 8 count in units of 16 bytes.
  constexpr std::uint64_t kStride = 128 / 16;
  const std::uint64_t descriptor =
      (__cvta_generic_to_shared(b) & 0x3FFFF) / 16 | kStride << 16 | kStride << 32;
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  __syncthreads();
#define LOCKSTEP_WGMMA(type)                                        \
  asm volatile(                                                     \
      "wgmma.fence.sync.aligned;"                                   \
      "wgmma.mma_async.sync.aligned.m64n8k16.f32." type "." type    \
      " "                                                           \
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, %8, 1, 1, 1, 0;"         \
      "wgmma.commit_group.sync.aligned;"                            \
      "wgmma.wait_group.sync.aligned 0;"                            \
      : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])              \
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(descriptor) \
      : "memory")
  if constexpr (kType == DType::kFloat16) {
    LOCKSTEP_WGMMA("f16");
  } else {
    LOCKSTEP_WGMMA("bf16");
  }
#undef LOCKSTEP_WGMMA
  return true;
#else
  return false;
#endif
}

}  // namespace lockstep::cuda::ptx
