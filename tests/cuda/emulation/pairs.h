#pragma once

#include <cstdint>

#include "ops/dtype.h"

// The instruction of src/ops/cuda/kernels/pairs.cuh.
namespace lockstep::emulation {

std::uint32_t FmaPairs(DType dtype, std::uint32_t a, std::uint32_t b, std::uint32_t c);

}  // namespace lockstep::emulation
