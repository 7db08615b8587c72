#pragma once

#include <bit>
#include <cstdint>

namespace lockstep {

// How a floating-point number is stored.
enum class DType { kFloat32, kFloat16, kBFloat16 };

constexpr int SizeOf(DType dtype) { return dtype == DType::kFloat32 ? 4 : 2; }

constexpr const char* NameOf(DType dtype) {
  if (dtype == DType::kFloat32) return "float32";
  return dtype == DType::kFloat16 ? "float16" : "bfloat16";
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

}  // namespace lockstep
