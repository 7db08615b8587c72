#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/arithmetic.h"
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

// `arithmetic` is not the portable one.
constexpr const TensorCore& TensorCoreOf(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kAmpere ? kAmpere : kHopper;
}

// accumulator + a . b, as a chain of blocks in ascending order. `a` and `b` have the same length,
// and hold the bits of float16s or bfloat16s. Every NaN comes out as 0x7FFFFFFF. The calling thread
// must keep denormals.
float TensorCoreDot(const TensorCore& core, DType dtype, std::span<const std::uint16_t> a,
                    std::span<const std::uint16_t> b, float accumulator);

// Rows of float16s or bfloat16s.
struct FactorRows {
  const std::uint16_t* data;
  int rows;
  std::ptrdiff_t stride;
};

// c[i][j] = TensorCoreDot(row i of `a`, row j of `b`, c[i][j]), over the first `depth` numbers of
// each row. It works on vectors, and is fastest with many rows in `a` and a multiple of 8 in `b`.
void TensorCoreProduct(const TensorCore& core, DType dtype, FactorRows a, FactorRows b, int depth,
                       float* c, std::ptrdiff_t c_stride);

}  // namespace lockstep::recipe
