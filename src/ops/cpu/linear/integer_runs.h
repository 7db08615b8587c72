#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cpu/linear/lanes.h"
#include "ops/rounding.h"
#include "ops/run_lanes.h"

// Activations as the integer kernels take them.
namespace lockstep::cpu {
namespace {

struct Run {
  float scale;
  float negated_sum;           // Of the codes.
  std::uint32_t start;         // Of a lane's sum.
  std::uint32_t second_start;  // If each 16 codes are summed apart.
  std::int8_t codes[kBlock];
};

template <typename Dot>
consteval bool SumsInTwo(Format format) {
  return format == Format::kHadamard8 && Dot::kNarrow;
}

// What makes the codes of `format` unsigned.
consteval int BiasOf(Format format) {
  if (format == Format::kInt4) return 8;
  return format == Format::kFp4 ? 12 : 128;
}

// Prepares up to a vector's worth of runs.
template <typename Cpu, Format kFormat, typename Dot, int kCount>
void PrepareLanes(const float* x, int runs, std::byte* out, std::ptrdiff_t stride) {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  Floats values[kCount];
  LoadRuns(x, runs, values);
  typename Cpu::Ints codes[kCount];
  Floats scale;
  if constexpr (kFormat == Format::kHadamard8) {
    scale = RoundToHadamard8(values, codes);
  } else {
    constexpr bool kPairs = kFormat == Format::kInt8;
    scale = RoundToInt8<kCount, kPairs>(values, codes);
  }

  StoreCodes(codes, runs, out + offsetof(Run, codes), stride);
  Bits sums[2][4]{};
  Bits sum{};
  LOCKSTEP_UNROLLED for (int i = 0; i < kCount; i += 4) {
    Bits* const part = sums[SumsInTwo<Dot>(kFormat) ? i / 16 : 0];
    LOCKSTEP_UNROLLED for (int j = 0; j < 4; ++j) part[j] += As<Bits>(codes[i + j]);
  }
  LOCKSTEP_UNROLLED for (int j = 0; j < 4; ++j) sum += sums[0][j] + sums[1][j];
  const auto negated_sum = __builtin_convertvector(-As<typename Cpu::Ints>(sum), Floats);
  Bits header[4] = {As<Bits>(scale), As<Bits>(negated_sum), Dot::Start(BiasOf(kFormat), sums[0]),
                    Dot::Start(BiasOf(kFormat), sums[1])};
  StoreWords(header, runs, out, stride);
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
