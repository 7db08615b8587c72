#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "ops/dtype.h"

// What NVIDIA's tensor cores compute from 16-bit floats, bit for bit (docs/internals/cuda.md).
namespace lockstep::recipe {

struct TensorCore {
  const char* name;
  int block;           // Products that join the accumulator at once.
  int fraction_bits;   // Each term keeps so many bits below the block's exponent.
  int least_exponent;  // A block's exponent is never lower.
};

inline constexpr TensorCore kAmpere{"ampere", 8, 24, -132};   // sm_80 to sm_89.
inline constexpr TensorCore kHopper{"hopper", 16, 25, -133};  // sm_90 and later.
inline constexpr std::array kTensorCores{kAmpere, kHopper};

// accumulator + a . b, as a chain of blocks in ascending order. `a` and `b` have the same length,
// and hold the bits of float16s or bfloat16s. Every NaN comes out as 0x7FFFFFFF. The calling thread
// must keep denormals.
float TensorCoreDot(const TensorCore& core, DType dtype, std::span<const std::uint16_t> a,
                    std::span<const std::uint16_t> b, float accumulator);

}  // namespace lockstep::recipe
