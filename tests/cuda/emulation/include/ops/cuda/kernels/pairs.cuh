#pragma once

// Stands in for src/ops/cuda/kernels/pairs.cuh.

#include <cstdint>

#include "cuda/emulation/pairs.h"

namespace lockstep::cuda::ptx {

template <DType kType>
std::uint32_t FmaPairs(std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  return emulation::FmaPairs(kType, a, b, c);
}

inline std::uint32_t MaskAndSet(std::uint32_t word, std::uint32_t mask, std::uint32_t set) {
  return (word & mask) | set;
}

}  // namespace lockstep::cuda::ptx
