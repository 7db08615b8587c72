#include "ops/quantize.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "ops/dtype.h"
#include "ops/hadamard.h"

namespace lockstep::recipe {
namespace {

// Four lanes, which every supported CPU has.
using Floats = float __attribute__((vector_size(16)));
using Ints = std::int32_t __attribute__((vector_size(16)));

constexpr std::uint16_t kNan = 0x7FFF;       // As a float16 and as a bfloat16.
constexpr std::uint16_t kInfinity = 0x7C00;  // As a float16.
constexpr float kRounder = 0x1.8p23F;        // Adding it leaves no bits for a fraction.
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

std::array<float, 32> Transformed(std::span<const float, 32> weights) {
  std::array<Floats, 8> fours;
  for (int i = 0; i < 8; ++i) {
    const Floats w = Load(&weights[4 * i]);
    const Floats pairs = __builtin_shufflevector(w, w, 1, 0, 3, 2) + w * Floats{1, -1, 1, -1};
    fours[i] = __builtin_shufflevector(pairs, pairs, 2, 3, 0, 1) + pairs * Floats{1, 1, -1, -1};
  }
  Hadamard<8>(fours.data());
  return std::bit_cast<std::array<float, 32>>(fours);
}

float LongerHalf(std::span<const float, 32> weights) {
  Floats squares{};
  for (int i = 0; i < 32; i += 4) squares += Load(&weights[i]) * Load(&weights[i]);
  return std::sqrt(std::max(squares[0] + squares[1], squares[2] + squares[3]));
}

Floats ClampToInt4(Floats steps) { return Min(Max(steps, Floats{} - 8), Floats{} + 7); }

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

[[gnu::flatten]] std::uint16_t QuantizeToInt8(std::span<const float, 32> original,
                                              std::uint8_t* codes) {
  const std::array<float, 32> weights = Transformed(original);
  const float largest = std::abs(Extreme(weights));
  if (std::isnan(largest)) return kNan;
  const float least = std::max(largest * (1.0F / 127), LongerHalf(weights) * (1 / kLongestHalf));
  std::uint16_t finest = FloatToFloat16(least);
  finest += Float16ToFloat(finest) < least ? 1 : 0;

  // A scale that is a percent or so larger rounds every weight afresh, and often with better luck.
  std::uint16_t scale = finest;
  float least_error = std::numeric_limits<float>::infinity();
  for (int trial = finest; finest > 0 && trial <= finest + 30 && trial < kInfinity; trial += 10) {
    const float step = Float16ToFloat(trial);
    const float per_step = 1 / step;
    Floats errors{};
    for (int i = 0; i < 32; i += 4) {
      const Floats steps = Load(&weights[i]) * per_step;
      const Floats error = steps - ((steps + kRounder) - kRounder);
      errors += error * error;
    }
    const float error = Sum(errors) * step * step;
    scale = error < least_error ? trial : scale;
    least_error = std::min(error, least_error);
  }

  const float inverse = scale == 0 ? 0 : 1 / Float16ToFloat(scale);
  Encode(weights.data(), codes,
         [&](Floats w) { return std::bit_cast<Ints>(w * inverse + kRounder) + 128; });
  return scale;
}

std::uint16_t QuantizeToInt4(std::span<const float, 32> weights, std::uint8_t* codes) {
  const float extreme = Extreme(weights);
  if (std::isnan(extreme)) return kNan;

  // Rounds with the extreme weight at or near -8, and fits a scale to the codes by least squares.
  float best_scale = 0;
  float best_gain = 0;
  const float unit = std::abs(extreme) < kNegligible ? 0 : 1 / extreme;
  for (const float place : {-8.0F, -7.4F, -8.6F}) {
    Floats products{};
    Floats squares{};
    for (int i = 0; i < 32; i += 4) {
      const Floats w = Load(&weights[i]);
      const Floats code = (ClampToInt4(w * (place * unit)) + kRounder) - kRounder;
      products += code * w;
      squares += code * code;
    }
    const float scale = Sum(products) / std::max(Sum(squares), 1.0F);
    const float gain = scale * Sum(products);
    best_scale = gain > best_gain ? scale : best_scale;
    best_gain = std::max(gain, best_gain);
  }

  const std::uint16_t scale = FloatToFloat16(best_scale);
  const float inverse = (scale & 0x7FFF) == 0 ? 0 : 1 / Float16ToFloat(scale);
  Encode(weights.data(), codes,
         [&](Floats w) { return std::bit_cast<Ints>(ClampToInt4(w * inverse) + kRounder) + 8; });
  return scale;
}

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
