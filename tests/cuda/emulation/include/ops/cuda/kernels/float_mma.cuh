#pragma once

// Stands in for src/ops/cuda/kernels/float_mma.cuh.

#include <cstdint>

#include <cuda_runtime.h>

#include "cuda/emulation/machine.h"
#include "ops/tensor_core.h"

namespace lockstep::cuda::ptx {

// After the PTX manual's tables of matrix fragments. Each lane fetches the rows and columns of its
// four results from the lanes that hold them.
template <DType kType>
void MultiplyInWarp(const std::uint32_t (&a)[4], const std::uint32_t (&b)[2], float (&c)[4],
                    int line = __builtin_LINE()) {
  const int lane = (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
  const auto fetch = [&](std::uint32_t word, int from, std::uint16_t* pair) {
    const std::uint32_t theirs = __shfl_xor_sync(~0U, word, lane ^ from, line);
    pair[0] = static_cast<std::uint16_t>(theirs);
    pair[1] = static_cast<std::uint16_t>(theirs >> 16);
  };
  std::uint16_t rows[2][16];
  std::uint16_t columns[2][16];
  for (int i = 0; i < 2; ++i) {
    for (int pair = 0; pair < 8; ++pair) {
      fetch(a[pair / 4 * 2 + i], lane / 4 * 4 + pair % 4, &rows[i][2 * pair]);
      fetch(b[pair / 4], (lane % 4 * 2 + i) * 4 + pair % 4, &columns[i][2 * pair]);
    }
  }
  const auto& core = emulation::TheMachine().major < 9 ? recipe::kAmpere : recipe::kHopper;
  for (int i = 0; i < 4; ++i) {
    c[i] = recipe::TensorCoreDot(core, kType, rows[i / 2], columns[i % 2], c[i]);
  }
}

template <DType kType>
bool MultiplyInWarpGroup(const std::uint32_t (&)[4], const void*, float (&)[4]) {
  return false;
}

}  // namespace lockstep::cuda::ptx
