#pragma once

#include "ops/cpu/linear/integer_dots.h"
#include "ops/cpu/linear/integer_runs.h"
#include "ops/cpu/linear/lanes.h"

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
  static constexpr int kStep = 16;  // Inputs in a turn of the inner loop: the shortest run.
  static constexpr bool kBytes = kFormat == Format::kInt8 || kFormat == Format::kHadamard8;
  static constexpr int kStepBytes = kVectors * Cpu::kBytes * (kBytes ? 4 : 2);

  static constexpr int kMaxRows = Cpu::kIntegerRows;
  static constexpr int kRunBytes = sizeof(Run);
  static constexpr int kPieceBytes = kRunBytes;
  static constexpr auto kPrepare = PrepareRuns<Cpu, kFormat, Dot>;

  // Inputs 4 * quad to 4 * quad + 3 of a step.
  static Bits Codes(const std::byte* step, int quad, int v) {
    if constexpr (kBytes) {
      return Load<Bits>(step + (quad * kVectors + v) * sizeof(Bits));
    } else {
      const auto cells = Load<Bits>(step + (quad / 2 * kVectors + v) * sizeof(Bits));
      return Nibbles<Cpu, kFormat, Dot::kSigned ? 0 : BiasOf(kFormat)>(cells, quad % 2);
    }
  }

  // `start_of(r, v)` gives a sum just before its first use, and `done(r, v, sum)` takes it just
  // after its last: there is no register to hold it any longer.
  template <int kRows, typename StartOf, typename Done>
  static void AddStep(const std::byte* step, const std::byte* ahead, const std::int8_t* x,
                      const StartOf& start_of, const Done& done) {
    Bits dots[kRows][kVectors];
    LOCKSTEP_UNROLLED for (int quad = 0; quad < kStep / 4; ++quad) {
      // Loads the cells afresh: there is no register to keep them in.
      asm volatile("" : "+r"(step));
      // Prefetches hold the multiplications up when they come in a burst.
      constexpr int kQuadBytes = kStepBytes / 4;
      if (quad * kQuadBytes % kLine == 0) Prefetch<kQuadBytes>(ahead + quad * kQuadBytes);
      Bits w[kVectors];
      LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) {
        w[v] = Codes(step, quad, v);
        Pin(w[v]);
      }
      ForEachSum<Cpu, kRows>([&](int r, int v) {
        dots[r][v] =
            Dot::Add(quad == 0 ? start_of(r, v) : dots[r][v], w[v], x + 4 * quad + r * kRunBytes);
        Pin(dots[r][v]);
        if (quad == kStep / 4 - 1) done(r, v, dots[r][v]);
      });
    }
  }

  // `dot_of(r, v)` gives the run's 32-bit sums.
  template <int kRows, bool kZeroPoints, typename DotOf>
  static void Fold(const Layout& layout, const std::byte* header, const Run* x, const DotOf& dot_of,
                   Floats (&span)[kRows][kVectors]) {
    Floats scales[kVectors];
    LoadScales<Cpu>(layout.scale_type, header, scales);
    float x_scale = 0;
    ForEachSum<Cpu, kRows>([&](int r, int v) {
      if (v == 0) x_scale = x[r].scale;
      Floats dot = __builtin_convertvector(As<typename Cpu::Ints>(dot_of(r, v)), Floats);
      if constexpr (kZeroPoints) {
        // Exact: these are integers below 2^24.
        dot =
            Cpu::Fma(LoadZeroPoints<Cpu>(layout, header, v), Splat<Floats>(x[r].negated_sum), dot);
      }
      const Floats scale = kFormat == Format::kFp4 ? scales[v] * layout.scale_factor : scales[v];
      span[r][v] = Cpu::Fma(dot, scale * x_scale, span[r][v]);
    });
  }

  template <int kRows>
  static void AddRun(const Layout& layout, const std::byte* header, const std::byte* cells,
                     const std::byte* ahead, const Run* x, Floats (&span)[kRows][kVectors]) {
    const auto* codes = reinterpret_cast<const std::int8_t*>(x) + offsetof(Run, codes);
    Prefetch<kLine>(ahead);  // For the header.
    ahead += kLine;
    const auto add_step = [&](int step, const auto& start_of, const auto& done) {
      AddStep<kRows>(cells + step * kStepBytes, ahead + step * kStepBytes, codes + step * kStep,
                     start_of, done);
    };
    Bits dots[kRows][kVectors];
    const auto start = [&](int r, int /*v*/) { return Splat<Bits>(x[r].start); };
    const auto keep = [&](int r, int v, Bits sum) { dots[r][v] = sum; };
    const auto finish = [&](int r, int v) { return Dot::Finish(dots[r][v]); };
    if constexpr (SumsInTwo<Dot>(kFormat)) {
      Bits first[kRows][kVectors];
      add_step(0, start, [&](int r, int v, Bits sum) {
        first[r][v] = Dot::Finish(sum);
        // Six rows leave no register for these.
        if constexpr (kRows > 3) asm volatile("" : "+m"(first[r][v]));
      });
      add_step(1, [&](int r, int /*v*/) { return Splat<Bits>(x[r].second_start); }, keep);
      const auto both = [&](int r, int v) { return finish(r, v) + first[r][v]; };
      Fold<kRows, false>(layout, header, x, both, span);
    } else {
      add_step(0, start, keep);
      if (layout.run > kStep) [[likely]] {
        add_step(1, [&](int r, int v) { return dots[r][v]; }, keep);
      }
      if (kFormat != Format::kFp4 && layout.has_zero_points) {
        Fold<kRows, true>(layout, header, x, finish, span);
      } else {
        Fold<kRows, false>(layout, header, x, finish, span);
      }
    }
  }

  template <int kRows>
  LOCKSTEP_KERNEL static void Multiply(const Sweep& given) {
    const Sweep sweep = given;
    const Layout layout = *sweep.layout;
    const int run_bytes = layout.run / kStep * kStepBytes;
    const auto* x = reinterpret_cast<const Run*>(sweep.panel);
    std::ptrdiff_t header = 0;
    std::ptrdiff_t cells = 0;
    for (int first = 0; first < layout.inputs; first += kSpan) {
      const int end = Smaller(first + kSpan, layout.inputs);
      SpanSums<Cpu, kRows> spans(sweep);
      for (int input = first; input < end; input += layout.run, x += kRows, cells += run_bytes) {
        if ((input & (layout.group - 1)) == 0) {
          header = cells;
          cells += layout.header_bytes;
        }
        spans.ForEachTile(cells, [&](const std::byte* tile, const std::byte* ahead, auto& span) {
          AddRun(layout, tile + header, tile + cells, ahead, x, span);
        });
      }
      spans.AddToTotals(first);
    }
  }
};

}  // namespace
}  // namespace lockstep::cpu
