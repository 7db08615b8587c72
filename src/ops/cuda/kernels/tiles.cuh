#pragma once

#include <cstdint>

#include "ops/dtype.h"

// The instructions that bring tiles of 16-bit numbers to the tensor cores.
namespace lockstep::cuda::ptx {

__device__ inline std::uint32_t SharedAddress(const void* shared) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(shared));
}

// Loads 1, 2 or 4 matrices of [8, 8] for a whole warp. Lane 8 m + r names row r of matrix m, which
// is 16 aligned bytes. Lane 4 g + t gets M[g][2 t] and M[g][2 t + 1] in out[m], or if transposed
// M[2 t][g] and M[2 t + 1][g].
template <int kCount, bool kTransposed = false>
__device__ void LoadMatrices(const void* shared_row, std::uint32_t (&out)[kCount]) {
  static_assert(kCount == 1 || kCount == 2 || kCount == 4);
  const std::uint32_t row = SharedAddress(shared_row);
#define LOCKSTEP_LDMATRIX(form)                                                             \
  if constexpr (kCount == 1) {                                                              \
    asm volatile("ldmatrix.sync.aligned.m8n8.x1" form ".shared.b16 {%0}, [%1];"             \
                 : "=r"(out[0])                                                             \
                 : "r"(row)                                                                 \
                 : "memory");                                                               \
  } else if constexpr (kCount == 2) {                                                       \
    asm volatile("ldmatrix.sync.aligned.m8n8.x2" form ".shared.b16 {%0, %1}, [%2];"         \
                 : "=r"(out[0]), "=r"(out[1])                                               \
                 : "r"(row)                                                                 \
                 : "memory");                                                               \
  } else {                                                                                  \
    asm volatile("ldmatrix.sync.aligned.m8n8.x4" form ".shared.b16 {%0, %1, %2, %3}, [%4];" \
                 : "=r"(out[0]), "=r"(out[1]), "=r"(out[2]), "=r"(out[3])                   \
                 : "r"(row)                                                                 \
                 : "memory");                                                               \
  }
  if constexpr (kTransposed) {
    LOCKSTEP_LDMATRIX(".trans")
  } else {
    LOCKSTEP_LDMATRIX("")
  }
#undef LOCKSTEP_LDMATRIX
}

// Starts to copy `bytes`, from 0 to 16, and to fill the rest of 16 with zeros. Both addresses are
// aligned to 16 bytes. The destination holds nothing of use until the thread has waited for it, and
// other threads need a barrier after that.
__device__ inline void CopyAsync(void* shared, const void* global, int bytes = 16) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               :
               : "r"(SharedAddress(shared)), "l"(global), "r"(bytes)
               : "memory");
}

// Makes a group, which may be empty, of the thread's copies since the last.
__device__ inline void CommitCopies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for all of the thread's groups but the latest kPending.
template <int kPending>
__device__ void WaitForCopies() {
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
}

// Two numbers, rounded as ops/dtype.h rounds them, except that every NaN becomes 0x7FFF.
template <DType kType>
__device__ std::uint32_t NarrowPair(float low, float high) {
  std::uint32_t pair;
  if constexpr (kType == DType::kFloat16) {
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  } else {
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  }
  return pair;
}

// The products of two pairs of float16s, rounded to nearest and with denormals.
__device__ inline std::uint32_t MultiplyHalfPairs(std::uint32_t a, std::uint32_t b) {
  std::uint32_t products;
  asm("mul.rn.f16x2 %0, %1, %2;" : "=r"(products) : "r"(a), "r"(b));
  return products;
}

}  // namespace lockstep::cuda::ptx
