#pragma once

#include <bit>
#include <cstdint>

#include "ops/dtype.h"
#include "ops/weight.h"

// What every device's matrix products have in common (docs/internals/kernels.md).
namespace lockstep::recipe {

inline constexpr int kSpan = 512;  // Inputs that are summed from zero before they join the total.
inline constexpr int kBlock = 32;  // Inputs are padded with zeros to a multiple of this.

// What a packed weight is made of. From kFp8 on, groups of inputs have scales. From kInt8 on, the
// values are integers: E2M1 codes count in halves, and kHadamard8 has 8-bit codes for the Hadamard
// transform of each group (hadamard.h).
enum class Format { kFloat32, kFloat16, kBFloat16, kFp8, kInt8, kHadamard8, kInt4, kFp4 };
inline constexpr int kFormats = 8;

constexpr int BitsOf(Format format) {
  if (format == Format::kFloat32) return 32;
  if (format < Format::kFp8) return 16;
  return format < Format::kInt4 ? 8 : 4;
}

// Twice the value of each E2M1 code.
inline constexpr std::int8_t kFp4Values[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                               0, -1, -2, -3, -4, -6, -8, -12};

// The value of an E4M3 code other than NaN, divided by 256.
constexpr float ShiftedE4M3(std::uint8_t code) {
  return Float16ToFloat(static_cast<std::uint16_t>((code & 0x80) << 8 | (code & 0x7F) << 7));
}

// The scale in the low bytes of `bits`. The other bytes may hold anything.
constexpr float ScaleValue(ScaleType type, std::uint32_t bits) {
  if (type == ScaleType::kFloat32) return std::bit_cast<float>(bits);
  if (type == ScaleType::kFloat16) return Float16ToFloat(static_cast<std::uint16_t>(bits));
  if (type == ScaleType::kBFloat16) return BFloat16ToFloat(static_cast<std::uint16_t>(bits));
  const auto code = static_cast<std::uint8_t>(bits);
  if (type == ScaleType::kE4M3) return Float8E4M3ToFloat(code);
  // E8M0's NaN reads as infinity, which is as conspicuous.
  return code == 0 ? 0x1p-127F : std::bit_cast<float>(code << 23);
}

// How a weight's rows are divided and scaled, wherever a device puts them.
struct WeightFormat {
  Format format = Format::kFloat32;
  int inputs = 0;     // With the padding.
  int group = kSpan;  // Inputs that share a scale; divides kSpan. The last group may be shorter.
  int run = kBlock;   // Inputs that share a scale in an 8-bit activation; divides `group`.
  ScaleType scale_type = ScaleType::kFloat16;
  float scale_factor = 1;  // Multiplies every scale of kFp8 and kFp4.
  bool has_zero_points = false;
};

WeightFormat FormatFor(const HostMatrix& source, Quantization quantization);

}  // namespace lockstep::recipe
