#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace lockstep {

// How a floating-point number is stored. The 8-bit types are for the KV cache.
enum class DType { kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2 };

constexpr int SizeOf(DType dtype) {
  if (dtype == DType::kFloat32) return 4;
  return dtype == DType::kFloat16 || dtype == DType::kBFloat16 ? 2 : 1;
}

constexpr const char* NameOf(DType dtype) {
  constexpr std::array kNames{"float32", "float16", "bfloat16", "fp8_e4m3", "fp8_e5m2"};
  return kNames.at(static_cast<std::size_t>(dtype));
}

// Widening is exact. Narrowing rounds to nearest, ties to even, and keeps a NaN a NaN.

constexpr float BFloat16ToFloat(std::uint16_t bits) {
  return std::bit_cast<float>(std::uint32_t{bits} << 16);
}

constexpr std::uint16_t FloatToBFloat16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & 0x7FFFFFFF) > 0x7F800000) return static_cast<std::uint16_t>(bits >> 16 | 0x40);
  return static_cast<std::uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

constexpr float Float16ToFloat(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t shifted = (bits & 0x7FFFU) << 13;
  if (shifted >= 0x0F800000) return std::bit_cast<float>(sign | 0x7F800000 | shifted);
  const float magnitude = shifted < 0x00800000 ? static_cast<float>(bits & 0x3FF) * 0x1p-24F
                                               : std::bit_cast<float>(shifted + 0x38000000);
  return std::bit_cast<float>(sign | std::bit_cast<std::uint32_t>(magnitude));
}

constexpr std::uint16_t FloatToFloat16(float value) {
  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 16 & 0x8000;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFF;
  std::uint32_t narrow = 0;
  if (bits > 0x7F800000) {
    narrow = 0x7E00 | (bits >> 13 & 0x3FF);
  } else if (bits >= 0x47800000) {
    narrow = 0x7C00;
  } else if (bits >= 0x38800000) {
    narrow = (bits - 0x38000000 + 0xFFF + (bits >> 13 & 1)) >> 13;
  } else {
    // Next to 0.5, floats are spaced like float16's denormals, so the addition does the rounding.
    narrow = std::bit_cast<std::uint32_t>(std::bit_cast<float>(bits) + 0.5F) - 0x3F000000;
  }
  return static_cast<std::uint16_t>(sign | narrow);
}

// E5M2 is the upper half of a float16. E4M3 has no infinities, and one NaN of each sign.

constexpr float Float8E5M2ToFloat(std::uint8_t bits) {
  return Float16ToFloat(static_cast<std::uint16_t>(bits << 8));
}

constexpr float Float8E4M3ToFloat(std::uint8_t bits) {
  const int magnitude = (bits & 0x7F) == 0x7F ? 0x7E00 : (bits & 0x7F) << 7;
  return Float16ToFloat(static_cast<std::uint16_t>((bits & 0x80) << 8 | magnitude)) * 256;
}

// Finite values saturate. An infinity stays one in E5M2, and becomes NaN in E4M3.
template <DType kType>
  requires(SizeOf(kType) == 1)
constexpr std::uint8_t FloatToFloat8(float value) {
  constexpr bool kE4M3 = kType == DType::kFloat8E4M3;
  constexpr std::uint32_t kDropped = kE4M3 ? 20 : 21;  // Bits of the mantissa.
  constexpr std::uint32_t kRebias = (kE4M3 ? 127U - 7 : 127U - 15) << 23;
  constexpr std::uint32_t kLargest = kE4M3 ? 0x7E : 0x7B;
  // Next to this, floats are spaced like the type's denormals.
  constexpr std::uint32_t kAnchor = kRebias + ((kDropped + 1) << 23);

  const std::uint32_t sign = std::bit_cast<std::uint32_t>(value) >> 24 & 0x80;
  const std::uint32_t bits = std::bit_cast<std::uint32_t>(value) & 0x7FFFFFFF;
  std::uint32_t narrow = 0;
  if (bits >= 0x7F800000) {
    narrow = bits == 0x7F800000 ? kLargest + 1 : 0x7F;
  } else if (bits >= kRebias + (1 << 23)) {
    const std::uint32_t half = (1 << (kDropped - 1)) - 1 + (bits >> kDropped & 1);
    narrow = std::min((bits - kRebias + half) >> kDropped, kLargest);
  } else {
    const float sum = std::bit_cast<float>(bits) + std::bit_cast<float>(kAnchor);
    narrow = std::bit_cast<std::uint32_t>(sum) - kAnchor;
  }
  return static_cast<std::uint8_t>(sign | narrow);
}

}  // namespace lockstep
