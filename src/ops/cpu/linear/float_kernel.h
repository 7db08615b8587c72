#pragma once

#include "ops/cpu/linear/lanes.h"
#include "ops/rounding.h"

namespace lockstep::cpu {
namespace {

enum class Activations { kFloat32, kRounded, kBFloat16 };  // kRounded: a bfloat16 in a float.

template <Activations kForm>
void PrepareFloats(const float* __restrict x, const Layout& layout, std::byte* __restrict out,
                   std::ptrdiff_t stride) {
  for (const float* end = x + layout.inputs; x != end; x += kBlock, out += stride) {
    for (int i = 0; i < kBlock; ++i) {
      const float value = kForm == Activations::kFloat32 ? x[i] : RoundToBFloat16(x[i]);
      if constexpr (kForm == Activations::kBFloat16) {
        Store(static_cast<std::uint16_t>(As<std::uint32_t>(value) >> 16), out + 2 * i);
      } else {
        Store(value, out + 4 * i);
      }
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
  static constexpr int kTurn =
      16;  // Inputs. So few that the next tile's overlap their chain of sums.
  static constexpr int kMaxRows = Cpu::kFloatRows;
  static constexpr int kRunBytes = kBlock * (kPairs ? 2 : 4);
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
      return As<Floats>(odd != 0 ? both & 0xFFFF0000 : both << 16);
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
        const auto both = Splat<Bits>(Load<std::uint32_t>(x + r * kRunBytes));
        sums[r][v] = Cpu::DotPairs(w[v], both, sums[r][v]);
      });
    } else {
      LOCKSTEP_UNROLLED for (int odd = 1; odd >= 0; --odd) {
        // Loads the pair afresh: there is no register to keep it in.
        asm volatile("" : "+r"(pair));
        Floats w[kVectors];
        LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) w[v] = Weights(pair, v, odd);
        LOCKSTEP_UNROLLED for (int r = 0; r < kRows; ++r) {
          const auto value = Splat<Floats>(Load<float>(x + r * kRunBytes + 4 * odd));
          LOCKSTEP_UNROLLED for (int v = 0; v < kVectors; ++v) {
            sums[r][v] = Cpu::Fma(w[v], value, sums[r][v]);
          }
        }
      }
    }
  }

  // Adds `inputs` inputs from `first` on, whose cells are at `w`. Both are multiples of kTurn.
  template <int kRows>
  [[gnu::always_inline]] static void AddInputs(const Pass& pass, int first, int inputs,
                                               const std::byte* w, const std::byte* ahead,
                                               Floats (&sums)[kRows][kVectors]) {
    constexpr int kInput = kRunBytes / kBlock;
    const std::ptrdiff_t step = 2 * kPairBytes * pass.pace / std::size_t{kFullPace};
    for (unsigned input = first; input != static_cast<unsigned>(first + inputs); input += kTurn) {
      const std::byte* x =
          pass.panel + input / kBlock * kRows * kRunBytes + input % kBlock * kInput;
#pragma GCC unroll 1
      for (const std::byte* end = x + kTurn * kInput; x != end; x += 4 * kInput) {
        Prefetch<2 * kPairBytes>(ahead);
        AddPair(w, x, sums);
        AddPair(w + kPairBytes, x + 2 * kInput, sums);
        w += 2 * kPairBytes;
        ahead += step;
      }
    }
  }

  template <int kRows>
  LOCKSTEP_KERNEL static void Multiply(const Pass& given) {
    const Pass pass = given;
    const Layout& layout = *pass.layout;
    // The inputs that one tile takes before the next does.
    const int turn = kFormat == Format::kFp8 ? layout.group : pass.tiles == 1 ? kSpan : kTurn;
    // An expanded tile has no headers, whatever its layout says.
    const int header_bytes = kFormat == Format::kFp8 ? layout.header_bytes : 0;
    std::ptrdiff_t offset = 0;
    for (int first = 0; first < layout.inputs; first += kSpan) {
      const int end = Smaller(first + kSpan, layout.inputs);
      SpanSums<Cpu, kRows> spans(pass);
      for (int input = first; input < end; input += turn) {
        const int inputs = Smaller(turn, end - input);
        spans.ForEachTile(offset, [&](const std::byte* tile, const std::byte* ahead, auto& span) {
          Floats sums[kRows][kVectors];
          if constexpr (kFormat == Format::kFp8) {
            ForEachSum<Cpu, kRows>([&](int r, int v) { sums[r][v] = Floats{}; });
            AddInputs(pass, input, inputs, tile + offset + header_bytes, ahead, sums);
            Floats scales[kVectors];
            LoadScales<Cpu>(layout.scale_type, tile + offset, scales);
            ForEachSum<Cpu, kRows>([&](int r, int v) {
              span[r][v] = Cpu::Fma(sums[r][v], scales[v] * layout.scale_factor, span[r][v]);
            });
          } else {
            ForEachSum<Cpu, kRows>([&](int r, int v) { sums[r][v] = span[r][v]; });
            AddInputs(pass, input, inputs, tile + offset, ahead, sums);
            ForEachSum<Cpu, kRows>([&](int r, int v) { span[r][v] = sums[r][v]; });
          }
        });
        offset += header_bytes + inputs / 2 * kPairBytes;
      }
      spans.AddToTotals(first);
    }
  }
};

}  // namespace
}  // namespace lockstep::cpu
