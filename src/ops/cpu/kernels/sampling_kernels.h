#pragma once

#include <cstdint>
#include <cstring>
#include <numbers>

#include "ops/cpu/kernels/floats.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/math.h"

namespace lockstep::cpu {

// The recipes of SamplingKernels.
template <typename Unit>
class SamplingRecipes {
  using V = Floats<Unit>;
  using Float = typename Unit::Float;
  using Bits = typename Unit::Bits;

 public:
  LOCKSTEP_KERNEL RowSummary Summarize(const float* row, int count) {
    V max = V::Splat(row[0]);
    V zeros = V::Splat(0);  // Until it meets an infinity or a NaN.
    V::ForEach(count, [&](int at, int lanes) {
      const V x = V::Load(row + at, lanes, row[0]);
      max = Max(max, x);
      zeros = Fma(x, V::Splat(0), zeros);
    });
    return {.max = max.Largest(), .finite = zeros.Sum() == 0};
  }

  LOCKSTEP_KERNEL void Rescale(const float* row, int count, float shift, float divisor,
                               float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      ((V::Load(row + at, lanes) - V::Splat(shift)) / V::Splat(divisor)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL double SumExp(const float* row, int count, float shift) {
    double total = 0;
    ForEachRun(count, [&](int first, int length) {
      V sum = V::Splat(0);
      V::ForEach(length, [&](int at, int lanes) {
        sum = sum + Exp(V::Load(row + first + at, lanes, -math::kInfinity) - V::Splat(shift));
      });
      total += sum.Sum();
    });
    return total;
  }

  LOCKSTEP_KERNEL int Collect(const float* row, int count, float floor, int* indices) {
    int found = 0;
    V::ForEach(count, [&](int at, int lanes) {
      unsigned mask = V::Load(row + at, lanes).AtLeast(floor) & ((1U << lanes) - 1);
      for (; mask != 0; mask &= mask - 1) indices[found++] = at + __builtin_ctz(mask);
    });
    return found;
  }

  LOCKSTEP_KERNEL std::uint64_t Weigh(const float* row, int count, float floor, float* weights) {
    std::uint64_t total = 0;
    ForEachRun(count, [&](int first, int length) {
      // The upper and the lower 20 bits of the weights are summed apart, to fit 32-bit lanes.
      Bits sums[2] = {};
      V::ForEach(length, [&](int at, int lanes) {
        const V x = V::Load(row + first + at, lanes, -math::kInfinity);
        if (x.AtLeast(floor) == 0) return;
        const V kept = V::From(
            [&](int i) { return x.regs[i] >= floor ? x.regs[i] : Unit::Splat(-math::kInfinity); });
        const V weight = Exp(kept) * V::Splat(kUnitWeight);
        weight.Store(weights + first + at, lanes);
        for (const Float reg : weight.regs) {
          const Bits upper = Unit::Truncate(reg * 0x1p-20F);
          sums[0] += Unit::Truncate(reg - Unit::ToFloat(upper) * 0x1p20F);
          sums[1] += upper;
        }
      });
      std::uint32_t parts[2][V::kWidth];
      std::memcpy(parts, sums, sizeof(parts));
      for (int i = 0; i < V::kWidth; ++i) total += parts[0][i] + (std::uint64_t{parts[1][i]} << 20);
    });
    return total;
  }

  LOCKSTEP_KERNEL int Draw(const float* row, int count, std::uint64_t seed, int position) {
    Leader leader;
    int first = 0;
    for (; first + kGroup <= count; first += kGroup) {
      Contest(row + first, first, seed, position, leader);
    }
    if (first < count) {
      float padded[kGroup];
      for (float& value : padded) value = -math::kInfinity;
      std::memcpy(padded, row + first, (count - first) * sizeof(float));
      Contest(padded, first, seed, position, leader);
    }
    return leader.token;
  }

 private:
  static constexpr int kRun = 1024;
  static constexpr int kWords = 4;  // That one counter yields.
  static constexpr int kGroup = kWords * kLanes;
  // GumbelNoise lies between -3.14 and 22.88.
  static constexpr float kLeastNoise = -3.25F;
  static constexpr float kMostNoise = 23;

  struct Leader {
    double score = kLeastNoise;
    int token = 0;
  };

  // Lets the kGroup tokens from `first` on compete. Takes logarithms only for the few that a bound
  // on their noise cannot rule out.
  static void Contest(const float* values, int first, std::uint64_t seed, int position,
                      Leader& leader) {
    V most = V::Load(values);
    for (int word = 1; word < kWords; ++word) most = Max(most, V::Load(values + word * kLanes));
    if (most.AtLeast(static_cast<float>(leader.score) - kMostNoise) == 0) return;

    Bits words[kWords][V::kRegisters];
    Philox(first / kWords, position, seed, words);
    V bounds[kWords];
    for (int word = 0; word < kWords; ++word) {
      bounds[word] = V::Load(values + word * kLanes) +
                     V::From([&](int i) { return NoiseBound(words[word][i]); });
      most = word == 0 ? bounds[0] : Max(most, bounds[word]);
    }
    if (most.AtLeast(static_cast<float>(leader.score)) == 0) return;

    std::uint32_t bits[kGroup];
    float bound[kGroup];
    std::memcpy(bits, words, sizeof(bits));
    std::memcpy(bound, bounds, sizeof(bound));
    for (int i = 0; i < kGroup; ++i) {
      if (bound[i] < leader.score) continue;
      const double score = values[i] + GumbelNoise(bits[i]);
      if (score > leader.score) leader = {score, first + i};
    }
  }

  template <typename Body>
  static void ForEachRun(int count, const Body& body) {
    for (int first = 0; first < count; first += kRun) {
      body(first, count - first < kRun ? count - first : kRun);
    }
  }

  // Philox4x32-10 (Salmon et al., 2011) of the counters (first + lane, position, 0, 0).
  static void Philox(std::uint32_t first, std::uint32_t position, std::uint64_t seed,
                     Bits (&words)[kWords][V::kRegisters]) {
    static constexpr std::uint32_t kLaneIndex[kLanes] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                         8, 9, 10, 11, 12, 13, 14, 15};
    constexpr std::uint32_t kMultipliers[] = {0xD2511F53, 0xCD9E8D57};
    for (int i = 0; i < V::kRegisters; ++i) {
      words[0][i] = V::template Read<Bits>(kLaneIndex + i * V::kWidth) + first;
      words[1][i] = Bits{} + position;
      words[2][i] = words[3][i] = Bits{};
    }
#pragma GCC unroll 10
    for (std::uint32_t round = 0; round < 10; ++round) {
      const std::uint32_t key0 = static_cast<std::uint32_t>(seed) + round * 0x9E3779B9;
      const std::uint32_t key1 = static_cast<std::uint32_t>(seed >> 32) + round * 0xBB67AE85;
      for (int i = 0; i < V::kRegisters; ++i) {
        const Bits a = words[0][i];
        const Bits b = words[2][i];
        words[0][i] = Unit::MultiplyHigh(b, kMultipliers[1]) ^ words[1][i] ^ key0;
        words[1][i] = b * kMultipliers[1];
        words[2][i] = Unit::MultiplyHigh(a, kMultipliers[0]) ^ words[3][i] ^ key1;
        words[3][i] = a * kMultipliers[0];
      }
    }
  }

  // Above GumbelNoise(bits), with room for rounding. The noise is at most -log(u), and a float's
  // bits, read as an integer, are at most 2^23 (127 + its logarithm to base 2).
  static Float NoiseBound(Bits bits) {
    constexpr float kLn2 = std::numbers::ln2_v<float>;
    const Float logarithm = Unit::ToFloat(__builtin_bit_cast(Bits, Unit::ToFloat(bits >> 1)));
    return (127 + 31.01F) * kLn2 - logarithm * (kLn2 * 0x1p-23F);
  }
};

}  // namespace lockstep::cpu
