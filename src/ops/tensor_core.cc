#include "ops/tensor_core.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstddef>

#include "base/check.h"

namespace lockstep::recipe {
namespace {

constexpr int kLeastFloatExponent = -126;  // Of bfloat16 too.
constexpr int kLeastFloat16Exponent = -14;
constexpr int kFloatFractionBits = 23;

// The exponent that a format stores for `x`, which is finite and not zero. A denormal has the
// format's least.
int StoredExponent(double x, int least) { return std::max(std::ilogb(x), least); }

// Rounds towards zero, to a multiple of 2^exponent.
double TruncateTo(double x, int exponent) {
  return std::ldexp(std::trunc(std::ldexp(x, -exponent)), exponent);
}

// A double holds every product exactly, and also the sum of the truncated terms.
float AddBlock(const TensorCore& core, DType dtype, std::span<const std::uint16_t> a,
               std::span<const std::uint16_t> b, float accumulator) {
  const auto widen = dtype == DType::kFloat16 ? Float16ToFloat : BFloat16ToFloat;
  const int least = dtype == DType::kFloat16 ? kLeastFloat16Exponent : kLeastFloatExponent;
  const auto product = [&](std::size_t i) { return double{widen(a[i])} * widen(b[i]); };

  double plain = accumulator;
  for (std::size_t i = 0; i < a.size(); ++i) plain += product(i);
  if (std::isnan(plain)) return std::bit_cast<float>(0x7FFFFFFF);
  if (std::isinf(plain)) return static_cast<float>(plain);

  // Products are not normalised, so one can be nearly 4 times 2^exponent. Zeros have no say.
  int exponent = core.least_exponent;
  if (accumulator != 0) exponent = StoredExponent(accumulator, kLeastFloatExponent);
  for (std::size_t i = 0; i < a.size(); ++i) {
    if (product(i) == 0) continue;
    exponent =
        std::max(exponent, StoredExponent(widen(a[i]), least) + StoredExponent(widen(b[i]), least));
  }

  const int unit = exponent - core.fraction_bits;
  double sum = TruncateTo(accumulator, unit);
  for (std::size_t i = 0; i < a.size(); ++i) sum += TruncateTo(product(i), unit);
  if (sum == 0) return 0;
  // This conversion is exact below 2^128, and gives an infinity from there on.
  return static_cast<float>(
      TruncateTo(sum, StoredExponent(sum, kLeastFloatExponent) - kFloatFractionBits));
}

}  // namespace

float TensorCoreDot(const TensorCore& core, DType dtype, std::span<const std::uint16_t> a,
                    std::span<const std::uint16_t> b, float accumulator) {
  CHECK(SizeOf(dtype) == 2, "a tensor core was given {}", NameOf(dtype));
  CHECK(a.size() == b.size(), "a dot product of {} by {} numbers", a.size(), b.size());
  for (std::size_t first = 0; first < a.size(); first += core.block) {
    const std::size_t count = std::min<std::size_t>(core.block, a.size() - first);
    accumulator =
        AddBlock(core, dtype, a.subspan(first, count), b.subspan(first, count), accumulator);
  }
  return accumulator;
}

}  // namespace lockstep::recipe
