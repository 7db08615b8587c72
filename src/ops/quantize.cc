#include "ops/quantize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>

#include "ops/dtype.h"
#include "ops/integer_quantizer.h"

namespace lockstep::recipe {
namespace {

// Four lanes, which every supported CPU has.
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));

struct Portable {
  using Floats = recipe::Floats;

  static Ints ToFloat16(Floats x) {
    Ints bits{};
    for (int i = 0; i < 4; ++i) bits[i] = FloatToFloat16(x[i]);
    return bits;
  }
  static Floats FromFloat16(Ints bits) {
    Floats x{};
    for (int i = 0; i < 4; ++i) x[i] = Float16ToFloat(static_cast<std::uint16_t>(bits[i]));
    return x;
  }
};

constexpr std::uint16_t kNan = 0x7FFF;
constexpr float kNegligible = 0x1p-100F;

Floats Load(const float* values) {
  Floats lanes;
  std::memcpy(&lanes, values, sizeof lanes);
  return lanes;
}

Floats Min(Floats a, Floats b) { return a < b ? a : b; }
Floats Max(Floats a, Floats b) { return a > b ? a : b; }
float Sum(Floats lanes) { return (lanes[0] + lanes[2]) + (lanes[1] + lanes[3]); }

// The weight of the greatest magnitude, or NaN if any is not finite.
float Extreme(std::span<const float> weights) {
  Floats low{};
  Floats high{};
  Floats poison{};
  for (std::size_t i = 0; i < weights.size(); i += 8) {
    const Floats a = Load(&weights[i]);
    const Floats b = Load(&weights[i + 4]);
    low = Min(low, Min(a, b));
    high = Max(high, Max(a, b));
    poison += a * 0 + b * 0;
  }
  const float lowest = std::min({low[0], low[1], low[2], low[3]});
  const float highest = std::max({high[0], high[1], high[2], high[3]});
  return (-lowest > highest ? lowest : highest) + Sum(poison);
}

// Writes the low byte of each lane of `code_of(four weights)`, for 32 weights.
template <typename CodeOf>
void Encode(const float* weights, std::uint8_t* codes, CodeOf code_of) {
  std::array<std::int32_t, 32> wide;
  for (int i = 0; i < 32; i += 4) {
    const Ints lanes = code_of(Load(weights + i));
    std::memcpy(&wide[i], &lanes, sizeof lanes);
  }
  for (int i = 0; i < 32; ++i) codes[i] = static_cast<std::uint8_t>(wide[i]);
}

Ints RoundToE4M3(Floats values) {
  const Ints sign = std::bit_cast<Ints>(values) >> 24 & 0x80;
  const Floats magnitude = Min(Max(values, -values), Floats{} + 448);
  const Ints bits = std::bit_cast<Ints>(magnitude) & 0x7FFFFFFF;
  const Ints normal = ((bits + 0x7FFFF + (bits >> 20 & 1)) >> 20) - (120 << 3);
  // Next to 2^14, floats are spaced like E4M3's denormals, so the addition does the rounding.
  const Ints denormal = std::bit_cast<Ints>(magnitude + 0x1p14F) & 0xF;
  return sign | (magnitude < 0x1p-6F ? denormal : normal);
}

}  // namespace

constinit const Quantizers kPortableQuantizers = IntegerQuantizer<Portable>::Table();

std::uint16_t QuantizeToFp8(std::span<const float> weights, std::uint8_t* codes) {
  const float largest = std::abs(Extreme(weights));
  if (std::isnan(largest)) return kNan;
  const std::uint16_t scale = largest < kNegligible ? 0 : FloatToBFloat16(largest / 448);
  const float inverse = scale == 0 ? 0 : 1 / BFloat16ToFloat(scale);
  for (std::size_t i = 0; i < weights.size(); i += 32) {
    Encode(&weights[i], codes + i, [&](Floats w) { return RoundToE4M3(w * inverse); });
  }
  return scale;
}

}  // namespace lockstep::recipe
