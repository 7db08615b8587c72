#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "ops/cpu/kernels/floats.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/dtype.h"

namespace lockstep::cpu {

// AttentionKernels::stage. It only moves numbers, so it decides no bit.
template <typename Unit>
class StagingRecipes {
  using V = Floats<Unit>;
  using Halves = std::uint16_t __attribute__((vector_size(16)));
  using Words = std::uint32_t __attribute__((vector_size(16)));

 public:
  LOCKSTEP_KERNEL void Stage(const EntryFormat& format, const std::byte* const* entries,
                             std::byte* tile, std::byte* panels) {
    if (format.dtype == DType::kFloat32) return Arrange<Words>(format, entries, tile, panels);
    const bool bytes = format.dtype != StagedType(format.dtype);
    std::uint16_t widened[kLanes][2 * KvShape::kMaxHeadDim + kLanes];
    const std::byte* rows[kLanes];
    for (int i = 0; i < kLanes; ++i) {
      if (bytes) WidenEntry(format, entries[i], widened[i]);
      rows[i] = bytes ? reinterpret_cast<const std::byte*>(widened[i]) : entries[i];
    }
    Arrange<Halves>(format, rows, tile, panels);
  }

 private:
  // A `Run` is a vector of the rows' numbers.
  template <typename Run>
  static void Arrange(const EntryFormat& format, const std::byte* const* rows, std::byte* tile,
                      std::byte* panels) {
    constexpr std::ptrdiff_t kBytes = sizeof(Run{}[0]);
    Transpose<Run>(rows, format.head_dim, tile);
    const std::ptrdiff_t first = format.first_value;
    for (int col = 0, end = format.value_dim; col < end; col += kLanes) {
      std::byte* const panel = panels + col / kLanes * kPanelStride * kBytes;
      for (int i = 0; i < kLanes; ++i) {
        const std::byte* const from = rows[i] + (first + col) * kBytes;
        std::byte* const to = panel + i * kLanes * kBytes;
        // A constant size makes this a few moves.
        col + kLanes <= end ? std::memcpy(to, from, kLanes * kBytes)
                            : std::memcpy(to, from, (end - col) * kBytes);
      }
    }
  }

  // Writes whole vectors of bfloat16s.
  static void WidenEntry(const EntryFormat& format, const std::byte* entry, std::uint16_t* out) {
    const int count = format.first_value + format.head_dim;
    const bool e4m3 = format.dtype == DType::kFloat8E4M3;
    for (int at = 0; at < count; at += kLanes) {
      float wide[kLanes];
      // NOLINTBEGIN(misc-redundant-expression): it overlooks the template arguments.
      (e4m3 ? V::template Widen<DType::kFloat8E4M3>(entry + at)
            : V::template Widen<DType::kFloat8E5M2>(entry + at))
          .Store(wide);
      // NOLINTEND(misc-redundant-expression)
      for (int i = 0; i < kLanes; ++i)
        out[at + i] = __builtin_bit_cast(std::uint32_t, wide[i]) >> 16;
    }
  }

  static void Interleave(Halves a, Halves b, Halves* out) {
    out[0] = __builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11);
    out[1] = __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15);
  }
  static void Interleave(Words a, Words b, Words* out) {
    out[0] = __builtin_shufflevector(a, b, 0, 4, 1, 5);
    out[1] = __builtin_shufflevector(a, b, 2, 6, 3, 7);
  }

  // Turns [kLanes, count] into [count, kLanes], in squares that are one `Run` wide.
  template <typename Run>
  static void Transpose(const std::byte* const* rows, int count, std::byte* out) {
    constexpr std::ptrdiff_t kBytes = sizeof(Run{}[0]);
    constexpr int kSide = sizeof(Run) / kBytes;
    const int whole = count / kSide * kSide;
    for (int first = 0; first < kLanes; first += kSide) {
      for (int col = 0; col < whole; col += kSide) {
        Run square[kSide];
        for (int i = 0; i < kSide; ++i) {
          square[i] = V::template Read<Run>(rows[first + i] + col * kBytes);
        }
        for (int round = 1; round < kSide; round *= 2) {
          Run next[kSide];
          for (int i = 0; i < kSide / 2; ++i) {
            Interleave(square[i], square[i + kSide / 2], next + 2 * i);
          }
          for (int i = 0; i < kSide; ++i) square[i] = next[i];
        }
        for (int i = 0; i < kSide; ++i) {
          std::memcpy(out + ((col + i) * kLanes + first) * kBytes, &square[i], sizeof(Run));
        }
      }
    }
    for (int col = whole; col < count; ++col) {
      for (int i = 0; i < kLanes; ++i) {
        std::memcpy(out + (col * kLanes + i) * kBytes, rows[i] + col * kBytes, kBytes);
      }
    }
  }
};

}  // namespace lockstep::cpu
