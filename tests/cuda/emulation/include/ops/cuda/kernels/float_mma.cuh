#pragma once

// Stands in for src/ops/cuda/kernels/float_mma.cuh.

#include <cstdint>

#include "cuda/emulation/matrices.h"
#include "ops/dtype.h"

namespace lockstep::cuda::ptx {

template <DType kType>
void MultiplyInWarp(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4],
                    int line = __builtin_LINE()) {
  emulation::MultiplyFloats(line, kType, a, b, c);
}

template <DType kType>
bool MultiplyInWarpGroup(const std::uint32_t (&)[4], const void*, float (&)[4]) {
  return false;
}

}  // namespace lockstep::cuda::ptx
