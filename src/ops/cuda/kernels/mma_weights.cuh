#pragma once

#include <bit>
#include <cstdint>

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/mma_weights.h"
#include "ops/cuda/kernels/pairs.cuh"
#include "ops/cuda/kernels/tiles.cuh"

namespace lockstep::cuda {

constexpr bool IsPaired(MmaMethod method) { return method >= MmaMethod::kPairedInt4; }

// Turns a lane's part of a chunk in shared memory into the operand A of each step, in registers.
// Codes first become exact 16-bit floats by masks and shifts, since conversions are slow.
template <MmaMethod kMethod, DType kType>
class WeightDecoder {
 public:
  // Loads the codes of `step`, which is even, and of the next.
  __device__ void LoadCodes(const std::uint8_t* chunk, int step, int lane) {
    if constexpr (kBits == 4) {
      const uint2 piece = reinterpret_cast<const uint2*>(chunk)[step / 2 * kWarp + lane];
      words_[0] = piece.x;
      words_[1] = piece.y;
    } else {
      constexpr int kPieces = kWords / 4;
#pragma unroll
      for (int i = 0; i < kPieces; ++i) {
        const uint4 piece =
            reinterpret_cast<const uint4*>(chunk)[(step / 2 * kPieces + i) * kWarp + lane];
        words_[4 * i] = piece.x;
        words_[4 * i + 1] = piece.y;
        words_[4 * i + 2] = piece.z;
        words_[4 * i + 3] = piece.w;
      }
    }
  }

  // Loads the scales and zero points of one of the chunk's groups.
  __device__ void LoadGroup(const MmaWeightView& weight, const std::uint8_t* chunk, int group,
                            int lane) {
    const int pair = group * (kMmaOutputs / 2) + lane / 4;
    LoadScales(weight.format.scale_type, chunk + CodeBytesOf(kMethod), pair);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      if constexpr (kIntegers) {
        const auto* const zero_points =
            reinterpret_cast<const std::int8_t*>(chunk + weight.zero_points_start);
        const auto offset = static_cast<float>(
            -kZero - (weight.format.has_zero_points ? zero_points[2 * pair + i] : 0));
        offsets_[i] = ptx::NarrowPair<kExact>(offset, offset);
      } else {
        scales_[i] *= weight.format.scale_factor;
      }
      if constexpr (kSplitsScale) {
        const auto high =
            std::bit_cast<float>(std::bit_cast<std::uint32_t>(scales_[i]) & 0xFFFF0000);
        high_[i] = ptx::NarrowPair<kType>(high, high);
        low_[i] = ptx::NarrowPair<kType>(scales_[i] - high, scales_[i] - high);
      } else if constexpr (kPaired) {
        high_[i] = ptx::NarrowPair<kType>(scales_[i], scales_[i]);
      }
    }
  }

  __device__ void Decode(int step, std::uint32_t (&a)[4]) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      if constexpr (kMethod == MmaMethod::kPlain) {
        a[i] = words_[step % 2 * 4 + i];
      } else {
        a[i] = Scale(Unpack(step % 2, i), i % 2);
      }
    }
  }

 private:
  static constexpr int kBits = BitsOf(kMethod);
  static constexpr int kWords = kBits / 2;
  static constexpr bool kPaired = IsPaired(kMethod);
  static constexpr bool kIntegers = kMethod == MmaMethod::kInt8 || kMethod == MmaMethod::kInt4 ||
                                    kMethod == MmaMethod::kPairedInt4;

  // A float16 scale is the sum of two bfloat16s. The smaller has 3 bits, so its product with a
  // 4-bit integer is exact, and the sum of both products is rounded once.
  static constexpr bool kSplitsScale =
      kMethod == MmaMethod::kPairedInt4 && kType == DType::kBFloat16;

  // The type of a code before its scale.
  static constexpr DType kExact = kPaired ? kType : DType::kFloat16;
  static constexpr bool kHalves = kExact == DType::kFloat16;
  static constexpr std::uint32_t kOnes = kHalves ? 0x3C003C00 : 0x3F803F80;
  // From 1024 or 128 on, the last bit of the type counts 1. So a code in the low bits adds itself.
  static constexpr std::uint32_t kAnchors = kHalves ? 0x64006400 : 0x43004300;
  static constexpr int kZero = (kHalves ? 1024 : 128) + (1 << (kBits - 1));

  // A paired method has few types of scale, and needs no code for the others.
  __device__ void LoadScales(ScaleType type, const std::uint8_t* scales, int pair) {
    if (kMethod == MmaMethod::kPairedFp4) type = ScaleType::kE8M0;
    if (type == ScaleType::kFloat16) {
      WidenWord<DType::kFloat16>(reinterpret_cast<const std::uint32_t*>(scales)[pair], scales_);
    } else if (type == ScaleType::kBFloat16 || kMethod == MmaMethod::kPairedInt4) {
      WidenWord<DType::kBFloat16>(reinterpret_cast<const std::uint32_t*>(scales)[pair], scales_);
    } else if (type == ScaleType::kFloat32) {
      const float2 both = reinterpret_cast<const float2*>(scales)[pair];
      scales_[0] = both.x;
      scales_[1] = both.y;
    } else {
      const std::uint32_t both = reinterpret_cast<const std::uint16_t*>(scales)[pair];
      float wide[4];
      WidenWord<DType::kFloat8E4M3>(both, wide);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        scales_[i] = type == ScaleType::kE4M3 ? wide[i]
                                              : recipe::ScaleValue(ScaleType::kE8M0, both >> 8 * i);
      }
    }
  }

  // The numbers that the codes of register `i` stand for, less their zero point.
  __device__ std::uint32_t Unpack(int step, int i) const {
    if constexpr (kMethod == MmaMethod::kFp8) {
      return ShiftE4M3(SpreadBytes(words_[2 * step + i / 2], i % 2));
    } else if constexpr (kMethod == MmaMethod::kInt8) {
      const std::uint32_t anchored =
          __byte_perm(words_[2 * step + i / 2], kAnchors, i % 2 == 0 ? 0x5150 : 0x5352);
      return ptx::FmaPairs<kExact>(anchored, kOnes, offsets_[i % 2]);
    } else if constexpr (kIntegers) {
      const std::uint32_t anchored = ptx::MaskAndSet(words_[step] >> 4 * i, 0x000F000F, kAnchors);
      return ptx::FmaPairs<kExact>(anchored, kOnes, offsets_[i % 2]);
    } else {
      // E2M1 becomes the low end of the exponent and the top of the fraction. The largest power of
      // two then makes that count in halves.
      const std::uint32_t top = words_[step] << (12 - 4 * i);
      const std::uint32_t tiny = (top & 0x80008000) | (top & 0x70007000) >> (kHalves ? 3 : 6);
      return ptx::FmaPairs<kExact>(tiny, kHalves ? 0x78007800 : 0x7F007F00, 0);
    }
  }

  __device__ std::uint32_t Scale(std::uint32_t pair, int output) const {
    if constexpr (kSplitsScale) {
      return ptx::FmaPairs<kType>(pair, high_[output], ptx::FmaPairs<kType>(pair, low_[output], 0));
    } else if constexpr (kPaired) {
      return ptx::FmaPairs<kType>(pair, high_[output], 0);
    } else {
      float wide[2];
      WidenHalves(pair, wide);
      return ptx::NarrowPair<kType>(wide[0] * scales_[output], wide[1] * scales_[output]);
    }
  }

  std::uint32_t words_[kWords];
  // These are for each of the lane's two outputs.
  float scales_[2];
  std::uint32_t offsets_[2];
  std::uint32_t high_[2];
  std::uint32_t low_[2];
};

}  // namespace lockstep::cuda
