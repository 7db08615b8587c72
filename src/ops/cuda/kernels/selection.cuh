#pragma once

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/sampling.h"

// What a block finds out about a row together. All its threads make the same calls and get the same
// results, which are made of integers and maxima, so that no order of threads can change them.
namespace lockstep::cuda {

using Key = unsigned long long;  // The type that a shuffle takes.

inline constexpr Key kTokenMask = (Key{1} << kTokenBits) - 1;
inline constexpr int kDigitBits = 11;
inline constexpr int kDigits = 1 << kDigitBits;

struct SelectionShared {
  Key warps[kMaxSampleThreads / kWarp];
  // The weight of each digit, in two halves: only 32-bit atomics are fast on every GPU.
  std::uint32_t low[kDigits];
  std::uint32_t high[kDigits];
  int digit;
  Key weight;  // That digit's.
  Key needed;
};

// A better token has a greater key: a greater value, or the same and a lower id.
__device__ inline Key KeyOf(float value, int token) {
  const auto bits = std::bit_cast<std::uint32_t>(value == 0 ? 0.0F : value);
  const std::uint32_t ordered = bits >> 31 != 0 ? ~bits : bits | 0x80000000;
  return Key{ordered} << kTokenBits | (kTokenMask - token);
}

__device__ inline int TokenOf(Key key) { return static_cast<int>(kTokenMask - (key & kTokenMask)); }

// `combine` must not care about order. Also a barrier.
template <typename Combine>
__device__ Key Reduce(Key value, SelectionShared& shared, const Combine& combine) {
#pragma unroll
  for (int half = kWarp / 2; half > 0; half /= 2) {
    value = combine(value, __shfl_xor_sync(kWholeWarp, value, half));
  }
  if (Thread().x % kWarp == 0) shared.warps[Thread().x / kWarp] = value;
  __syncthreads();
  value = shared.warps[0];
  for (int i = 1; i < Threads().x / kWarp; ++i) value = combine(value, shared.warps[i]);
  __syncthreads();
  return value;
}

__device__ inline Key Greatest(Key value, SelectionShared& shared) {
  return Reduce(value, shared, [](Key a, Key b) { return a > b ? a : b; });
}

__device__ inline Key Total(Key value, SelectionShared& shared) {
  return Reduce(value, shared, [](Key a, Key b) { return a + b; });
}

// With the first warp: the greatest digit at which the weight from the top reaches `needed`.
__device__ inline void FindDigit(Key needed, SelectionShared& shared) {
  constexpr int kPerLane = kDigits / kWarp;
  const auto weight_of = [&](int digit) {
    return Key{shared.high[digit]} << 32 | shared.low[digit];
  };
  const int lane = Thread().x;
  Key own = 0;
  for (int i = 0; i < kPerLane; ++i) own += weight_of(lane * kPerLane + (i + lane) % kPerLane);
  shared.warps[lane] = own;
  __syncwarp();
  if (lane > 0) return;
  int digit = kDigits - 1;
  for (; digit >= kPerLane && shared.warps[digit / kPerLane] < needed; digit -= kPerLane) {
    needed -= shared.warps[digit / kPerLane];
  }
  for (; digit > 0 && weight_of(digit) < needed; --digit) needed -= weight_of(digit);
  shared.digit = digit;
  shared.weight = weight_of(digit);
  shared.needed = needed;
}

// A key from which on lie just the fewest best tokens whose weights add up to `needed`, and perhaps
// some that weigh nothing. A radix selection: each pass over the row finds one more digit of it.
template <typename WeightOf>
__device__ Key SelectBest(const float* row, int count, Key needed, SelectionShared& shared,
                          const WeightOf& weight_of) {
  Key cutoff = 0;
  for (int shift = (32 + kTokenBits - 1) / kDigitBits * kDigitBits; shift >= 0;
       shift -= kDigitBits) {
    for (int i = Thread().x; i < kDigits; i += Threads().x) shared.low[i] = shared.high[i] = 0;
    __syncthreads();
#pragma unroll 4
    for (int token = Thread().x; token < count; token += Threads().x) {
      const float value = row[token];
      const Key key = KeyOf(value, token);
      if ((key ^ cutoff) >> shift >> kDigitBits != 0) continue;
      const Key weight = weight_of(value, key);
      if (weight == 0) continue;
      const int digit = static_cast<int>(key >> shift) & (kDigits - 1);
      const auto low = static_cast<std::uint32_t>(weight);
      const std::uint32_t carry = atomicAdd(&shared.low[digit], low) + low < low ? 1 : 0;
      const std::uint32_t high = static_cast<std::uint32_t>(weight >> 32) + carry;
      if (high != 0) atomicAdd(&shared.high[digit], high);
    }
    __syncthreads();
    if (Thread().x < kWarp) FindDigit(needed, shared);
    __syncthreads();
    cutoff |= static_cast<Key>(shared.digit) << shift;
    needed = shared.needed;
    if (shared.weight == needed) break;
  }
  return cutoff;
}

}  // namespace lockstep::cuda
