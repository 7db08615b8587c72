#pragma once

#include "ops/cpu/linear/integer_kernel.h"
#include "ops/cpu/linear/lanes.h"
#include "ops/hadamard.h"

// Tiles that are rewritten for another format's kernel, just before it multiplies them.
namespace lockstep::cpu {
namespace {

// Kernels::expand.
template <typename Cpu>
void Expand(const Layout& layout, const std::byte* tile, std::byte* out) {
  using Floats = typename Cpu::Floats;
  using Bits = typename Cpu::Bits;
  constexpr int kVectors = Cpu::kVectors;
  Floats scales[kVectors]{};
  Floats zeros[kVectors]{};
  const bool bytes = layout.format == Format::kInt8 || layout.format == Format::kHadamard8;
  for (int first = 0; first < layout.inputs; first += layout.run) {
    if ((first & (layout.group - 1)) == 0) {
      LoadScales<Cpu>(layout.scale_type, tile, scales);
      for (int v = 0; v < kVectors; ++v) {
        scales[v] *= layout.format == Format::kHadamard8 ? kHadamardShare : layout.scale_factor;
        if (layout.has_zero_points) zeros[v] = LoadZeroPoints<Cpu>(layout, tile, v);
      }
      tile += layout.header_bytes;
    }
#pragma GCC unroll 1
    for (int v = 0; v < kVectors; ++v) {
      Floats values[kBlock];
      for (int input = 0; input < layout.run; input += 4) {
        Bits codes = Load<Bits>(tile + (input / (bytes ? 4 : 8) * kVectors + v) * sizeof(Bits));
        if (bytes) codes ^= layout.tiling.int8_flip ^ 0x80808080;
        if (layout.format == Format::kInt4)
          codes = Nibbles<Cpu, Format::kInt4, 0>(codes, input & 4);
        if (layout.format == Format::kFp4) codes = Nibbles<Cpu, Format::kFp4, 0>(codes, input & 4);
        for (int i = 0; i < 4; ++i) {
          const auto code = As<typename Cpu::Ints>(codes << (24 - 8 * i)) >> 24;
          values[input + i] = __builtin_convertvector(code, Floats) - zeros[v];
        }
      }
      if (layout.format == Format::kHadamard8) Hadamard(values);
      for (int i = 0; i < layout.run; ++i) {
        Store(values[i] * scales[v], out + ((first + i) * kVectors + v) * sizeof(Floats));
      }
    }
    tile += layout.run / (bytes ? 4 : 8) * kVectors * sizeof(Bits);
  }
}

template <typename Cpu, Format kFormat, typename Dot>
void UnpackCells(const std::byte* cells, int inputs, std::byte* out) {
  using Bits = typename Cpu::Bits;
  constexpr std::ptrdiff_t kRow = Cpu::kVectors * sizeof(Bits);
  for (int input = 0; input < inputs; input += 8, cells += kRow, out += 2 * kRow) {
    LOCKSTEP_UNROLLED for (std::ptrdiff_t at = 0; at < kRow; at += sizeof(Bits)) {
      const auto both = Load<Bits>(cells + at);
      LOCKSTEP_UNROLLED for (int high = 0; high < 2; ++high) {
        Store(Nibbles<Cpu, kFormat, (Dot::kSigned ? 0 : BiasOf(kFormat))>(both, high),
              out + high * kRow + at);
      }
    }
  }
}

// Kernels::unpack.
template <typename Cpu, typename Dot>
[[gnu::flatten]] void Unpack(const Layout& layout, const Layout& unpacked, const std::byte* tile,
                             std::byte* out) {
  constexpr int kOutputs = Cpu::kVectors * Cpu::kLanes;
  for (int first = 0; first < layout.inputs; first += layout.group) {
    typename Cpu::Floats scales[Cpu::kVectors];
    LoadScales<Cpu>(layout.scale_type, tile, scales);
    LOCKSTEP_UNROLLED for (int v = 0; v < Cpu::kVectors; ++v) {
      Store(scales[v] * layout.scale_factor, out + v * Cpu::kBytes);
    }
    if (layout.has_zero_points) {
      __builtin_memcpy(out + unpacked.scale_bytes, tile + layout.scale_bytes, kOutputs);
    }
    tile += layout.header_bytes;
    out += unpacked.header_bytes;
    const int inputs = Smaller(layout.group, layout.inputs - first);
    if (layout.format == Format::kInt4) {
      UnpackCells<Cpu, Format::kInt4, Dot>(tile, inputs, out);
    } else {
      UnpackCells<Cpu, Format::kFp4, Dot>(tile, inputs, out);
    }
    tile += inputs / 2 * kOutputs;
    out += inputs * kOutputs;
  }
}

}  // namespace
}  // namespace lockstep::cpu
