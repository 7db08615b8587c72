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
                             std::byte* tile) {
    const std::ptrdiff_t row_bytes = format.head_dim * SizeOf(StagedType(format.dtype));
    std::byte* const values = tile + kLanes * row_bytes;
    const auto copy_to_values = [&](std::ptrdiff_t offset) {
      for (int i = 0; i < kLanes; ++i) CopyRow(format, entries[i] + offset, values + i * row_bytes);
    };

    // Keys that must be widened pass through the room for the values.
    const bool copied = format.values == EntryValues::kInKey || SizeOf(format.dtype) == 1;
    if (copied) copy_to_values(0);
    const std::byte* keys[kLanes];
    for (int i = 0; i < kLanes; ++i) keys[i] = copied ? values + i * row_bytes : entries[i];
    if (format.dtype == DType::kFloat32) {
      Transpose<Words>(keys, format.head_dim, tile);
    } else {
      Transpose<Halves>(keys, format.head_dim, tile);
    }
    if (format.values == EntryValues::kAfterKey) {
      copy_to_values(format.head_dim * SizeOf(format.dtype));
    }
  }

 private:
  static void CopyRow(const EntryFormat& format, const std::byte* from, std::byte* to) {
    if (format.dtype == DType::kFloat8E4M3) {
      WidenRow<DType::kFloat8E4M3>(from, format.head_dim, to);
    } else if (format.dtype == DType::kFloat8E5M2) {
      WidenRow<DType::kFloat8E5M2>(from, format.head_dim, to);
    } else {
      std::memcpy(to, from, format.head_dim * SizeOf(format.dtype));
    }
  }

  template <DType kType>
  static void WidenRow(const std::byte* from, int count, std::byte* to) {
    V::ForEach(count, [&](int at, int lanes) {
      float wide[kLanes];
      V::template Widen<kType>(from + at).Store(wide);
      std::uint16_t narrow[kLanes];
      for (int i = 0; i < kLanes; ++i) narrow[i] = __builtin_bit_cast(std::uint32_t, wide[i]) >> 16;
      std::memcpy(to + at * sizeof(narrow[0]), narrow, lanes * sizeof(narrow[0]));
    });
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
