#pragma once

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/sampling.h"

// What a block finds out about a row together. All its threads make the same calls and get the same
// results, which are made of integers and maxima, so that no order of threads can change them.
namespace lockstep::cuda {

inline constexpr Key kTokenMask = (Key{1} << kTokenBits) - 1;

struct SelectionShared {
  Key warps[kWarp];  // A value from each warp, or from each lane of the first.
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

__device__ inline float ValueOf(Key key) {
  const auto ordered = static_cast<std::uint32_t>(key >> kTokenBits);
  return std::bit_cast<float>(ordered >> 31 != 0 ? ordered & 0x7FFFFFFF : ~ordered);
}

__device__ inline Key Greater(Key a, Key b) { return a > b ? a : b; }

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
  return Reduce(value, shared, [](Key a, Key b) { return Greater(a, b); });
}

__device__ inline Key Total(Key value, SelectionShared& shared) {
  return Reduce(value, shared, [](Key a, Key b) { return a + b; });
}

// Also a barrier.
__device__ inline void ClearDigits(SelectionShared& shared) {
  for (int i = Thread().x; i < kDigits; i += Threads().x) shared.low[i] = shared.high[i] = 0;
  __syncthreads();
}

// Any thread may call this by itself.
__device__ inline void AddToDigit(int digit, Key weight, SelectionShared& shared) {
  const auto low = static_cast<std::uint32_t>(weight);
  const std::uint32_t carry = atomicAdd(&shared.low[digit], low) + low < low ? 1 : 0;
  const std::uint32_t high = static_cast<std::uint32_t>(weight >> 32) + carry;
  if (high != 0) atomicAdd(&shared.high[digit], high);
}

__device__ inline Key DigitWeight(int digit, const SelectionShared& shared) {
  return Key{shared.high[digit]} << 32 | shared.low[digit];
}

// Finds the greatest digit at which the weight from the top reaches `needed`, or else digit zero,
// and how much of its weight is needed. Also a barrier, before and after.
__device__ inline void FindDigit(Key needed, SelectionShared& shared) {
  constexpr int kPerLane = kDigits / kWarp;
  __syncthreads();
  if (const int lane = Thread().x; lane < kWarp) {
    Key own = 0;
#pragma unroll 8
    for (int i = 0; i < kPerLane; ++i) {
      own += DigitWeight(lane * kPerLane + (i + lane) % kPerLane, shared);
    }
    shared.warps[lane] = own;
    __syncwarp();
  }
  if (Thread().x == 0) {
    int digit = kDigits - 1;
    for (; digit >= kPerLane && shared.warps[digit / kPerLane] < needed; digit -= kPerLane) {
      needed -= shared.warps[digit / kPerLane];
    }
    for (; digit > 0 && DigitWeight(digit, shared) < needed; --digit) {
      needed -= DigitWeight(digit, shared);
    }
    shared.digit = digit;
    shared.weight = DigitWeight(digit, shared);
    shared.needed = needed;
  }
  __syncthreads();
}

// A key from which on lie just the fewest best tokens whose weights add up to `needed`, and perhaps
// some that weigh nothing. A radix selection: each pass over the tokens finds one more digit of it.
// `for_each(body)` calls `body(token, value)` for this thread's tokens.
template <typename ForEach, typename Weigh>
__device__ Key SelectBest(const ForEach& for_each, Key needed, SelectionShared& shared,
                          const Weigh& weight_of) {
  Key cutoff = 0;
  for (int shift = (32 + kTokenBits - 1) / kDigitBits * kDigitBits; shift >= 0;
       shift -= kDigitBits) {
    ClearDigits(shared);
    for_each([&](int token, float value) {
      const Key key = KeyOf(value, token);
      if ((key ^ cutoff) >> shift >> kDigitBits != 0) return;
      const Key weight = weight_of(value, key);
      if (weight != 0) AddToDigit(static_cast<int>(key >> shift) & (kDigits - 1), weight, shared);
    });
    FindDigit(needed, shared);
    cutoff |= static_cast<Key>(shared.digit) << shift;
    needed = shared.needed;
    if (shared.weight == needed) break;
  }
  return cutoff;
}

template <typename ForEach>
__device__ Key SelectCount(const ForEach& for_each, int count, SelectionShared& shared) {
  return SelectBest(for_each, count, shared, [](float, Key) { return Key{1}; });
}

}  // namespace lockstep::cuda
