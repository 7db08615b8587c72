#pragma once

// Stands in for src/ops/cuda/kernels/ptx.cuh.

#include <cstdint>

#include "cuda/emulation/matrices.h"
#include "cuda/emulation/threads.h"
#include "ops/dtype.h"

namespace lockstep::cuda::ptx {

inline void* SharedMemory() { return emulation::running.shared; }

inline float WidenHalf(std::uint16_t bits) { return Float16ToFloat(bits); }

template <int kSlices>
void MultiplyBytes(const std::uint32_t (&a)[2 * kSlices], const std::uint32_t (&b)[kSlices],
                   int (&c)[4], int line = __builtin_LINE()) {
  emulation::MultiplyBytes(line, kSlices, a, b, c);
}

}  // namespace lockstep::cuda::ptx
