#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#include "ops/cpu/linear/lanes.h"
#include "ops/rounding.h"

// Activations as the integer kernels take them. Each vector lane rounds a run of its own, so
// nothing is reduced across lanes and one division serves them all.
namespace lockstep::cpu {
namespace {

struct Run {
  float scale;
  float negated_sum;    // Of the codes.
  std::uint32_t start;  // Of a lane's sum.
  std::uint32_t unused;
  std::int8_t codes[kBlock];
};

// What makes the codes of `kFormat` unsigned.
template <Format kFormat>
constexpr int kBiasOf = kFormat == Format::kInt4  ? 8
                        : kFormat == Format::kFp4 ? 12
                                                  : 128;

// The 16 bytes at each of `place(first)`, `place(first + 4)` and so on.
template <int kBytes, typename Place>
auto LoadQuarters(const Place& place, int first) {
  if constexpr (kBytes == 16) {
    return Load<typename Lanes<16>::Bits>(place(first));
  } else {
    const auto low = LoadQuarters<kBytes / 2>(place, first);
    const auto high = LoadQuarters<kBytes / 2>(place, first + kBytes / 8);
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return __builtin_shufflevector(low, high, kLane...);
    }(std::make_integer_sequence<int, kBytes / 4>());
  }
}

// In each 16 bytes, interleaves two lanes of `a` and two of `b`, from lane `kFrom` on.
template <int kFrom, typename Bits, int... kLane>
Bits Zip(Bits a, Bits b, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kLane / 4 * 4 + kFrom + kLane % 4 / 2 + kLane % 2 * sizeof...(kLane))...);
}

// In each 16 bytes, lane i of vector j changes places with lane j of vector i.
template <typename Bits>
void TransposeFours(Bits (&v)[4]) {
  constexpr auto kLanes = std::make_integer_sequence<int, sizeof(Bits) / 4>();
  LOCKSTEP_UNROLLED for (int round = 0; round < 2; ++round) {
    const Bits zipped[] = {Zip<0>(v[0], v[2], kLanes), Zip<2>(v[0], v[2], kLanes),
                           Zip<0>(v[1], v[3], kLanes), Zip<2>(v[1], v[3], kLanes)};
    LOCKSTEP_UNROLLED for (int i = 0; i < 4; ++i) v[i] = zipped[i];
  }
}

// Prepares up to a vector's worth of runs. Spare lanes repeat the last.
template <typename Cpu, Format kFormat, typename Dot, int kCount>
void PrepareLanes(const float* x, int runs, std::byte* out, std::ptrdiff_t stride) {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  const auto run_of = [&](int lane) { return Smaller(lane, runs - 1); };

  Floats values[kCount];
  for (int i = 0; i < kCount; i += 4) {
    const auto place = [&](int lane) { return x + run_of(lane) * kCount + i; };
    Bits four[4];
    LOCKSTEP_UNROLLED for (int j = 0; j < 4; ++j) four[j] = LoadQuarters<Cpu::kBytes>(place, j);
    TransposeFours(four);
    LOCKSTEP_UNROLLED for (int j = 0; j < 4; ++j) values[i + j] = As<Floats>(four[j]);
  }

  typename Cpu::Ints codes[kCount];
  Floats scale;
  if constexpr (kFormat == Format::kHadamard8) {
    scale = RoundToHadamard8(values, codes);
  } else {
    scale = RoundToInt8 < kCount, kFormat == Format::kInt8 > (values, codes);
  }

  const auto store = [&](Bits(&words)[4], std::size_t offset) {
    TransposeFours(words);
    LOCKSTEP_UNROLLED for (int lane = 0; lane < Cpu::kLanes; ++lane) {
      __builtin_memcpy(out + run_of(lane) * stride + offset,
                       reinterpret_cast<const std::byte*>(&words[lane % 4]) + lane / 4 * 16, 16);
    }
  };
  Bits sums[4]{};
  for (int first = 0; first < kCount; first += 16) {
    Bits words[4]{};
    LOCKSTEP_UNROLLED for (int i = 0; i < 16; ++i) {
      const auto code = As<Bits>(codes[first + i]);
      sums[i % 4] += code;
      words[i / 4] |= (code & 0xFF) << i % 4 * 8;
    }
    store(words, offsetof(Run, codes) + first);
  }
  const auto sum = As<typename Cpu::Ints>(sums[0] + sums[1] + sums[2] + sums[3]);
  Bits header[4] = {As<Bits>(scale), As<Bits>(__builtin_convertvector(-sum, Floats)),
                    Dot::Start(kBiasOf<kFormat>, sums)};
  store(header, 0);
}

// Kernel::prepare.
template <typename Cpu, Format kFormat, typename Dot>
[[gnu::flatten]] void PrepareRuns(const float* x, const Layout& layout, std::byte* out,
                                  std::ptrdiff_t stride) {
  for (int runs = layout.inputs / layout.run; runs > 0; runs -= Cpu::kLanes) {
    if (kFormat == Format::kHadamard8 || layout.run == kBlock) {
      PrepareLanes<Cpu, kFormat, Dot, kBlock>(x, runs, out, stride);
    } else if constexpr (kFormat != Format::kHadamard8) {
      PrepareLanes<Cpu, kFormat, Dot, kBlock / 2>(x, runs, out, stride);
    }
    x += Cpu::kLanes * layout.run;
    out += Cpu::kLanes * stride;
  }
}

}  // namespace
}  // namespace lockstep::cpu
