#pragma once

#include <cstdint>

#include "ops/hadamard.h"
#include "ops/quantize.h"
#include "ops/rounding.h"
#include "ops/run_lanes.h"

namespace lockstep::recipe {

// The recipes of Quantizers, with a group in each lane, so that a vector's width changes no code.
// `Unit` is local to its source. It has a vector type, Floats, and ToFloat16 and FromFloat16, which
// keep the 16 bits in the lanes of an IntsOf<Floats>.
template <typename Unit>
class IntegerQuantizer {
  using Floats = typename Unit::Floats;
  using Ints = IntsOf<Floats>;
  using Weights = Floats[32];
  using Codes = Ints[32];

 public:
  static consteval Quantizers Table() { return {QuantizeRow<ToInt8>, QuantizeRow<ToInt4>}; }

 private:
  static constexpr int kLanes = sizeof(Floats) / sizeof(float);
  static constexpr std::int32_t kInfinity = 0x7C00;  // As a float16.
  static constexpr std::int32_t kNan = 0x7FFF;
  static constexpr float kRounder = 0x1.8p23F;  // Adding it leaves no bits for a fraction.

  static Floats Min(Floats a, Floats b) { return a < b ? a : b; }
  static Floats Max(Floats a, Floats b) { return a > b ? a : b; }
  static Floats Round(Floats x) { return (x + kRounder) - kRounder; }
  // Only the low byte is meaningful.
  static Ints Code(Floats x, int bias) { return __builtin_bit_cast(Ints, x + kRounder) + bias; }

  // Four partial sums, of every fourth term.
  struct Sum {
    void Add(int part, Floats term) { parts[part] += term; }
    Floats Total() const { return (parts[0] + parts[2]) + (parts[1] + parts[3]); }

    Floats parts[4]{};
  };

  template <typename Body>
  static void ForEach(const Weights& weights, const Body& body) {
#pragma GCC unroll 2
    for (int first = 0; first < 32; first += 4) {
#pragma GCC unroll 4
      for (int part = 0; part < 4; ++part) body(part, weights[first + part]);
    }
  }

  static Ints ToInt8(Weights& weights, Codes& codes) {
    Hadamard(weights);
    const Floats largest = RounderFor<32, false>(weights).largest;
    Floats longest{};  // Of the quarters, squared.
    for (int first = 0; first < 32; first += 16) {
      Sum squares;
      for (int i = 0; i < 16; ++i) squares.Add(i % 4, weights[first + i] * weights[first + i]);
      const Floats* parts = squares.parts;
      longest = Max(longest, Max(parts[0] + parts[1], parts[2] + parts[3]));
    }
    const Floats least = Max(largest * (1.0F / 127), SquareRoot(longest) * (1 / kLongestQuarter));
    Ints finest = Unit::ToFloat16(least);
    finest -= Unit::FromFloat16(finest) < least;  // Rounds up.

    // A scale that is a percent or so larger rounds every weight afresh, and often with better
    // luck.
    Ints scale = finest;
    Floats least_error = Floats{} + __builtin_inff();
    for (int more = 0; more <= 30; more += 10) {
      const Ints candidate = finest + more;
      const Floats step = Unit::FromFloat16(candidate);
      const Floats per_step = 1 / step;
      Sum errors;
      ForEach(weights, [&](int part, Floats w) {
        const Floats error = w * per_step - Round(w * per_step);
        errors.Add(part, error * error);
      });
      const Floats error = errors.Total() * step * step;
      const Ints better = (error < least_error) & (finest > 0) & (candidate < kInfinity);
      scale = better != 0 ? candidate : scale;
      least_error = better != 0 ? error : least_error;
    }

    const Floats inverse = scale == 0 ? Floats{} : 1 / Unit::FromFloat16(scale);
    for (int i = 0; i < 32; ++i) codes[i] = Code(weights[i] * inverse, 128);
    return largest < __builtin_inff() ? scale : kNan;
  }

  static Ints ToInt4(Weights& weights, Codes& codes) {
    const auto clamp = [](Floats steps) { return Min(Max(steps, Floats{} - 8), Floats{} + 7); };
    const Floats largest = RounderFor<32, false>(weights).largest;
    Floats highest{};
    ForEach(weights, [&](int /*part*/, Floats w) { highest = Max(highest, w); });
    const Floats extreme = highest < largest ? -largest : largest;

    // Rounds with the extreme weight at or near -8, and fits a scale to the codes by least squares.
    Floats best_scale{};
    Floats best_gain{};
    const Floats unit = largest < 0x1p-100F ? Floats{} : 1 / extreme;
    constexpr float kTargets[] = {-8.0F, -7.4F, -8.6F};
    for (const float target : kTargets) {
      Sum products;
      Sum squares;
      ForEach(weights, [&](int part, Floats w) {
        const Floats code = Round(clamp(w * (target * unit)));
        products.Add(part, code * w);
        squares.Add(part, code * code);
      });
      const Floats scale = products.Total() / Max(squares.Total(), Floats{} + 1);
      const Floats gain = scale * products.Total();
      best_scale = gain > best_gain ? scale : best_scale;
      best_gain = Max(gain, best_gain);
    }

    const Ints scale = Unit::ToFloat16(best_scale);
    const Floats inverse = (scale & 0x7FFF) == 0 ? Floats{} : 1 / Unit::FromFloat16(scale);
    for (int i = 0; i < 32; ++i) codes[i] = Code(clamp(weights[i] * inverse), 8);
    return largest < __builtin_inff() ? scale : kNan;
  }

  template <Ints (&kQuantize)(Weights&, Codes&)>
  [[gnu::flatten]] static void QuantizeRow(const float* row, int groups, std::uint8_t* out,
                                           std::uint8_t* scales) {
    for (int first = 0; first < groups; first += kLanes) {
      Weights weights;
      Codes codes;
      LoadRuns(row + 32 * first, groups - first, weights);
      const Ints bits = kQuantize(weights, codes);
      StoreCodes(codes, groups - first, out + 32 * first, 32);
      for (int lane = 0; lane < kLanes && first + lane < groups; ++lane) {
        const auto scale = static_cast<std::uint16_t>(bits[lane]);
        __builtin_memcpy(scales + (first + lane) * sizeof scale, &scale, sizeof scale);
      }
    }
  }
};

}  // namespace lockstep::recipe
