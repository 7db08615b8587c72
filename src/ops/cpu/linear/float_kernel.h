#pragma once

#include "ops/cpu/linear/lanes.h"
#include "ops/rounding.h"

namespace lockstep::cpu {
namespace {

enum class Activations { kFloat32, kRounded, kBFloat16 };  // kRounded: a bfloat16 in a float.

inline constexpr int kQuad = 4;  // Inputs in a piece of a panel, and in a turn of the inner loop.

template <Activations kForm>
void PrepareFloats(const float* __restrict x, const Layout& layout, std::byte* __restrict out,
                   std::ptrdiff_t stride) {
  constexpr int kBytes = kForm == Activations::kBFloat16 ? 2 : 4;
  for (const float* end = x + layout.inputs; x != end; x += kBlock) {
    std::byte block[kBlock * kBytes];
    for (int i = 0; i < kBlock; ++i) {
      const float value = kForm == Activations::kFloat32 ? x[i] : RoundToBFloat16(x[i]);
      if constexpr (kForm == Activations::kBFloat16) {
        Store(static_cast<std::uint16_t>(As<std::uint32_t>(value) >> 16), block + 2 * i);
      } else {
        Store(value, block + 4 * i);
      }
    }
    for (int i = 0; i < kBlock; i += kQuad, out += stride) {
      __builtin_memcpy(out, block + i * kBytes, kQuad * kBytes);
    }
  }
}

// Float weights, a pair of inputs at a time. With `kPairs` that is one Cpu::DotPairs, whose lanes
// hold two bfloat16s.
template <typename Cpu, Format kFormat, bool kPairs = false>
struct FloatMethod {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  static constexpr int kVectors = Cpu::kVectors;
  static constexpr int kMaxRows = Cpu::kFloatRows;
  static constexpr int kRunBytes = kBlock * (kPairs ? 2 : 4);
  static constexpr int kPieceBytes = kRunBytes / kBlock * kQuad;
  static constexpr auto kPrepare = PrepareFloats < kPairs         ? Activations::kBFloat16
                                   : kFormat >= Format::kBFloat16 ? Activations::kRounded
                                                                  : Activations::kFloat32 > ;
  static constexpr int kPairBytes = kVectors * Cpu::kLanes *
                                    (kFormat == Format::kFloat32 ? 8
                                     : kFormat == Format::kFp8   ? 2
                                                                 : 4);

  // The even (0) or the odd (1) input of a pair.
  static Floats Weights(const std::byte* pair, int v, int odd) {
    using Halves = typename Cpu::Halves;
    if constexpr (kFormat == Format::kFloat32) {
      return Load<Floats>(pair + (odd * kVectors + v) * sizeof(Floats));
    } else if constexpr (kFormat == Format::kFloat16) {
      return Cpu::FromFloat16(Load<Halves>(pair + (odd * kVectors + v) * sizeof(Halves)));
    } else if constexpr (kFormat == Format::kBFloat16) {
      const auto both = Load<Bits>(pair + v * sizeof(Bits));
      return As<Floats>(odd != 0 ? Cpu::UpperHalves(both) : both << 16);
    } else {
      const auto both = Load<Halves>(pair + v * sizeof(Halves));
      return Cpu::FromFloat16((odd != 0 ? both : both << 8) >> 1 & ~0x407F);
    }
  }

  template <int kRows>
  [[gnu::always_inline]] static void AddPair(const std::byte* pair, const std::byte* x,
                                             Floats (&sums)[kRows][kVectors]) {
    if constexpr (kPairs) {
      Bits w[kVectors];
      LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) {
        w[v] = kFormat == Format::kBFloat16
                   ? Load<Bits>(pair + v * sizeof(Bits))
                   : As<Bits>(Weights(pair, v, 1)) | As<Bits>(Weights(pair, v, 0)) >> 16;
      }
      ForEachSum<Cpu, kRows>([&](int r, int v) {
        const auto both = Splat<Bits>(Load<std::uint32_t>(x + r * kPieceBytes));
        sums[r][v] = Cpu::DotPairs(w[v], both, sums[r][v]);
      });
    } else {
      LOCKSTEP_UNROLLED for (int odd = 1; odd >= 0; --odd) {
        // Loads the pair afresh: there is no register to keep it in.
        asm volatile("" : "+r"(pair));
        Floats w[kVectors];
        LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) w[v] = Weights(pair, v, odd);
        LOCKSTEP_UNROLLED for (int r = 0; r < kRows; ++r) {
          const auto value = Splat<Floats>(Load<float>(x + r * kPieceBytes + 4 * odd));
          LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = Cpu::Fma(w[v], value, sums[r][v]);
          }
        }
      }
    }
  }

  // The inputs that one tile takes before the next does. A row or two have so few chains of
  // sums that they need the next tile's to overlap them.
  template <int kRows>
  static constexpr int kTurn = kRows <= 2 ? kBlock / 2 : kBlock;

  // Adds `inputs` inputs from `first` on, whose cells are at `w`.
  template <int kRows>
  [[gnu::always_inline]] static void AddInputs(const Sweep& sweep, unsigned first, unsigned inputs,
                                               const std::byte* w, const std::byte* ahead,
                                               Floats (&sums)[kRows][kVectors]) {
    constexpr int kStep = kRows * kPieceBytes;
    const std::ptrdiff_t pace = 2 * kPairBytes * sweep.pace / std::size_t{kFullPace};
    const std::byte* x = sweep.panel + first / kQuad * kStep;
    const std::byte* const end = x + inputs / kQuad * kStep;
    if (x == end) __builtin_unreachable();
#pragma GCC unroll 1
    for (; x != end; x += kStep, w += 2 * kPairBytes, ahead += pace) {
      Prefetch<2 * kPairBytes>(ahead);
      AddPair(w, x, sums);
      AddPair(w + kPairBytes, x + kPieceBytes / 2, sums);
    }
  }

  template <int kRows>
  LOCKSTEP_KERNEL static void Multiply(const Sweep& given) {
    const Sweep sweep = given;
    const Layout& layout = *sweep.layout;
    // Short turns pay only while memory is the limit.
    const bool streaming = sweep.tiles > 1 && sweep.pace == kFullPace;
    const int turn = kFormat == Format::kFp8 ? layout.group : streaming ? kTurn<kRows> : kSpan;
    std::ptrdiff_t offset = 0;
    for (int first = 0; first < layout.inputs; first += kSpan) {
      const int end = Smaller(first + kSpan, layout.inputs);
      SpanSums<Cpu, kRows> spans(sweep);
      for (int input = first; input < end; input += turn) {
        const int inputs = Smaller(turn, end - input);
        spans.ForEachTile(offset, [&](const std::byte* tile, const std::byte* ahead, auto& span) {
          Floats sums[kRows][kVectors];
          if constexpr (kFormat == Format::kFp8) {
            ForEachSum<Cpu, kRows>([&](int r, int v) { sums[r][v] = Floats{}; });
            AddInputs(sweep, input, inputs, tile + offset + layout.header_bytes, ahead, sums);
            Floats scales[kVectors];
            LoadScales<Cpu>(layout.scale_type, tile + offset, scales);
            ForEachSum<Cpu, kRows>([&](int r, int v) {
              span[r][v] = Cpu::Fma(sums[r][v], scales[v] * layout.scale_factor, span[r][v]);
            });
          } else {
            ForEachSum<Cpu, kRows>([&](int r, int v) { sums[r][v] = span[r][v]; });
            AddInputs(sweep, input, inputs, tile + offset, ahead, sums);
            ForEachSum<Cpu, kRows>([&](int r, int v) { span[r][v] = sums[r][v]; });
          }
        });
        offset += layout.header_bytes + inputs / 2 * kPairBytes;
      }
      spans.AddToTotals(first);
    }
  }
};

}  // namespace
}  // namespace lockstep::cpu
