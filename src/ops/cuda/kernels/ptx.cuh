#pragma once

#include <cstdint>

// What plain CUDA C++ cannot say.
namespace lockstep::cuda::ptx {

// The block's shared memory, aligned to 16 bytes.
__device__ inline void* SharedMemory() {
  extern __shared__ uint4 memory[];
  return memory;
}

// Exact, denormals included.
__device__ inline float WidenHalf(std::uint16_t bits) {
  float wide;
  asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(bits));
  return wide;
}

// C += A B on signed bytes, for a whole warp, with A of [16, 16] and B of [16, 8]. Lane 4 g + t
// holds A[g + 8 i][4 t to 4 t + 3] in a[i], B[4 t to 4 t + 3][g] in b[0], and C[g + 8 i][2 t + j]
// in c[2 i + j].
__device__ inline void MultiplyBytes(const std::uint32_t (&a)[2], const std::uint32_t (&b)[1],
                                     int (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k16.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
      "{%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(b[0]));
}

// The same with A of [16, 32]: a[2], a[3] and b[1] hold the second 16 of the inner dimension.
__device__ inline void MultiplyBytes(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2],
                                     int (&c)[4]) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+r"(c[0]), "+r"(c[1]), "+r"(c[2]), "+r"(c[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[0]), "r"(b[1]));
}

}  // namespace lockstep::cuda::ptx
