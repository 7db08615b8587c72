#pragma once

#include "ops/cpu/linear/integer_dots.h"
#include "ops/cpu/linear/lanes.h"
#include "ops/rounding.h"

namespace lockstep::cpu {
namespace {

// The value of each 4-bit code, plus kBias.
template <Format kFormat, int kBias>
struct NibbleTable {
  constexpr NibbleTable() {
    for (int code = 0; code < 16; ++code) {
      values[code] =
          static_cast<std::int8_t>(kBias + (kFormat == Format::kFp4 ? kFp4Values[code] : code - 8));
    }
  }
  std::int8_t values[16]{};
};

// The values, plus kBias, of the low (0) or the high (1) halves of the bytes.
template <typename Cpu, Format kFormat, int kBias>
typename Cpu::Bits Nibbles(typename Cpu::Bits cells, int high) {
  static constexpr NibbleTable<kFormat, kBias> kTable;
  const typename Cpu::Bits codes = (high != 0 ? cells >> 4 : cells) & 0x0F0F0F0F;
  if constexpr (kFormat == Format::kInt4 && kBias == 8) {
    return codes;
  } else {
    return Cpu::Lookup(kTable.values, codes);
  }
}

template <typename Cpu>
typename Cpu::Floats LoadZeroPoints(const Layout& layout, const std::byte* header, int v) {
  return __builtin_convertvector(Cpu::LoadInt8(header + layout.scale_bytes + v * Cpu::kLanes),
                                 typename Cpu::Floats);
}

// Integer weights times 8-bit activations.
template <typename Cpu, Format kFormat, typename Dot>
struct IntegerMethod {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  static constexpr int kVectors = Cpu::kVectors;
  static constexpr int kBias = kFormat == Format::kInt8 ? 128 : kFormat == Format::kInt4 ? 8 : 12;
  static constexpr int kStep = 16;  // Inputs in a turn of the inner loop: the shortest run.
  static constexpr int kStepBytes = kVectors * Cpu::kBytes * (kFormat == Format::kInt8 ? 4 : 2);

  struct Run {
    float scale;
    float negated_sum;  // Of the codes.
    std::uint32_t start;
    std::int8_t codes[kBlock];
  };

  template <int kCount>
  static void PrepareRun(const float* x, Run& run) {
    using Four = typename Lanes<16>::Ints;
    std::int32_t codes[kCount];
    run.scale = RoundToInt8 < kCount, kFormat == Format::kInt8 > (x, codes);
    for (int i = 0; i < kCount; ++i) run.codes[i] = static_cast<std::int8_t>(codes[i]);
    Four lanes{};
    for (int i = 0; i < kCount; i += 4) lanes += Load<Four>(codes + i);
    const std::int32_t sums[] = {lanes[0], lanes[1], lanes[2], lanes[3]};
    run.negated_sum = static_cast<float>(-(sums[0] + sums[1] + sums[2] + sums[3]));
    run.start = Dot::Start(kBias, sums);
  }

  [[gnu::flatten]] static void Prepare(const float* x, const Layout& layout, std::byte* out,
                                       std::ptrdiff_t stride) {
    for (const float* end = x + layout.inputs; x != end; x += layout.run, out += stride) {
      if (layout.run == kBlock) {
        PrepareRun<kBlock>(x, *reinterpret_cast<Run*>(out));
      } else {
        PrepareRun<kStep>(x, *reinterpret_cast<Run*>(out));
      }
    }
  }

  static constexpr int kMaxRows = Cpu::kIntegerRows;
  static constexpr int kRunBytes = sizeof(Run);
  static constexpr auto kPrepare = Prepare;

  // Inputs 4 * quad to 4 * quad + 3 of a step.
  static Bits Codes(const std::byte* step, int quad, int v) {
    if constexpr (kFormat == Format::kInt8) {
      return Load<Bits>(step + (quad * kVectors + v) * sizeof(Bits));
    } else {
      const auto cells = Load<Bits>(step + (quad / 2 * kVectors + v) * sizeof(Bits));
      return Nibbles<Cpu, kFormat, Dot::kSigned ? 0 : kBias>(cells, quad % 2);
    }
  }

  template <int kRows>
  static void AddStep(const std::byte* step, const std::int8_t* x, Bits (&dots)[kRows][kVectors]) {
    LOCKSTEP_UNROLLED for (int quad = 0; quad < kStep / 4; ++quad) {
      // Loads the cells afresh: there is no register to keep them in.
      asm volatile("" : "+r"(step));
      Bits w[kVectors];
      LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) {
        w[v] = Codes(step, quad, v);
        Pin(w[v]);
      }
      ForEachSum<Cpu, kRows>([&](int r, int v) {
        dots[r][v] = Dot::Add(dots[r][v], w[v], x + 4 * quad + r * kRunBytes);
        Pin(dots[r][v]);
      });
    }
  }

  template <int kRows, bool kZeroPoints>
  static void Fold(const Layout& layout, const std::byte* header, const Run* x,
                   const Bits (&dots)[kRows][kVectors], Floats (&span)[kRows][kVectors]) {
    Floats scales[kVectors];
    LoadScales<Cpu>(layout.scale_type, header, scales);
    ForEachSum<Cpu, kRows>([&](int r, int v) {
      Floats dot = __builtin_convertvector(As<typename Cpu::Ints>(Dot::Finish(dots[r][v])), Floats);
      if constexpr (kZeroPoints) {
        // Exact: these are integers below 2^24.
        dot =
            Cpu::Fma(LoadZeroPoints<Cpu>(layout, header, v), Splat<Floats>(x[r].negated_sum), dot);
      }
      const Floats scale = kFormat == Format::kFp4 ? scales[v] * layout.scale_factor : scales[v];
      span[r][v] = Cpu::Fma(dot, scale * x[r].scale, span[r][v]);
    });
  }

  template <int kRows>
  LOCKSTEP_KERNEL static void Multiply(const Pass& pass) {
    const Layout& layout = *pass.layout;
    const std::byte* w = pass.tile;
    const std::byte* header = w;
    const auto* x = reinterpret_cast<const Run*>(pass.panel);
    Prefetcher<kStepBytes> prefetcher(pass);
    for (int first = 0; first < layout.inputs; first += kSpan) {
      const int end = Smaller(first + kSpan, layout.inputs);
      Floats span[kRows][kVectors];
      ForEachSum<Cpu, kRows>([&](int r, int v) { span[r][v] = Floats{}; });
      for (int input = first; input < end; input += layout.run, x += kRows) {
        if ((input & (layout.group - 1)) == 0) {
          header = w;
          w += layout.header_bytes;
          prefetcher.StepOverHeader();
        }
        Bits dots[kRows][kVectors];
        ForEachSum<Cpu, kRows>([&](int r, int v) { dots[r][v] = Splat<Bits>(x[r].start); });
        const auto* codes = reinterpret_cast<const std::int8_t*>(x) + offsetof(Run, codes);
        const std::int8_t* const last = codes + layout.run;
#pragma GCC unroll 1
        do {
          prefetcher.Step();
          AddStep(w, codes, dots);
          w += kStepBytes;
          codes += kStep;
        } while (codes != last);
        if (kFormat != Format::kFp4 && layout.has_zero_points) {
          Fold<kRows, true>(layout, header, x, dots, span);
        } else {
          Fold<kRows, false>(layout, header, x, dots, span);
        }
      }
      AddSpan<Cpu>(span, first, pass.sums);
    }
  }
};

// Writes an integer tile as a float32 tile.
template <typename Cpu>
void Expand(const Layout& layout, const std::byte* tile, float* out) {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  constexpr int kVectors = Cpu::kVectors;
  Floats scales[kVectors]{};
  Floats zeros[kVectors]{};
  for (int input = 0; input < layout.inputs; input += 4) {
    if ((input & (layout.group - 1)) == 0) {
      LoadScales<Cpu>(layout.scale_type, tile, scales);
      for (int v = 0; v < kVectors; ++v) {
        scales[v] *= layout.scale_factor;
        if (layout.has_zero_points) zeros[v] = LoadZeroPoints<Cpu>(layout, tile, v);
      }
      tile += layout.header_bytes;
    }
    const int high = input & 4;
    for (int v = 0; v < kVectors; ++v) {
      Bits codes = Load<Bits>(tile + v * sizeof(Bits));
      if (layout.format == Format::kInt8) codes ^= layout.tiling.int8_flip ^ 0x80808080;
      if (layout.format == Format::kInt4) codes = Nibbles<Cpu, Format::kInt4, 0>(codes, high);
      if (layout.format == Format::kFp4) codes = Nibbles<Cpu, Format::kFp4, 0>(codes, high);
      for (int i = 0; i < 4; ++i) {
        const auto code = As<typename Cpu::Ints>(codes << (24 - 8 * i)) >> 24;
        Store((__builtin_convertvector(code, Floats) - zeros[v]) * scales[v],
              out + ((input + i) * kVectors + v) * Cpu::kLanes);
      }
    }
    if (layout.format == Format::kInt8 || high != 0) tile += kVectors * sizeof(Bits);
  }
}

}  // namespace
}  // namespace lockstep::cpu
