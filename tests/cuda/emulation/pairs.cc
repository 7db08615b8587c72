#include "cuda/emulation/pairs.h"

#include <bit>
#include <cmath>

#include "ops/tensor_core_weights.h"

namespace lockstep::emulation {
namespace {

// a b + c, with the last bit set if any was lost. Rounding that to 16 bits is as good as rounding
// the exact sum.
float FmaToOdd(double a, double b, double c) {
  const double product = a * b;  // Exact.
  const double sum = product + c;
  const auto rounded = static_cast<float>(sum);
  if (!std::isfinite(rounded)) return rounded;
  const double from_c = sum - product;
  const double lost = (sum - rounded) + ((product - (sum - from_c)) + (c - from_c));
  if (lost == 0 || (std::bit_cast<std::uint32_t>(rounded) & 1) != 0) return rounded;
  return std::nextafter(rounded, lost > 0 ? INFINITY : -INFINITY);
}

}  // namespace

std::uint32_t FmaPairs(DType dtype, std::uint32_t a, std::uint32_t b, std::uint32_t c) {
  const auto half = [&](int shift) {
    const auto widen = [&](std::uint32_t pair) {
      return recipe::WidenOperand(dtype, static_cast<std::uint16_t>(pair >> shift));
    };
    return std::uint32_t{recipe::RoundToOperand(dtype, FmaToOdd(widen(a), widen(b), widen(c)))}
           << shift;
  };
  return half(0) | half(16);
}

}  // namespace lockstep::emulation
