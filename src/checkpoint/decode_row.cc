#include "checkpoint/decode_row.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>

#include "base/check.h"
#include "base/ids.h"
#include "checkpoint/stored_matrix.h"

namespace lockstep {
namespace {

float DecodeScale(const Encoding& encoding, std::size_t block) {
  const std::size_t size = SizeOf(encoding.scale_type);
  const std::span bytes(encoding.scales + block * size, size);
  const auto first = std::to_integer<std::uint8_t>(bytes.front());
  if (encoding.scale_type == ScaleType::kE4M3) return Float8E4M3ToFloat(first);
  if (encoding.scale_type == ScaleType::kE8M0) return std::ldexp(1.0F, first - 127);
  constexpr std::array kTypes{DType::kFloat32, DType::kFloat16, DType::kBFloat16};
  return Widen(bytes, kTypes.at(ToIndex(encoding.scale_type))).front();
}

float DecodeCode(const Encoding& encoding, const std::byte* codes, int input, std::size_t block) {
  const CodeType type = encoding.code_type;
  const bool nibbles = type == CodeType::kInt4 || type == CodeType::kE2M1;
  const int code = nibbles ? std::to_integer<int>(codes[input / 2]) >> (input % 2 * 4) & 15
                           : std::to_integer<int>(codes[input]);
  if (type == CodeType::kE4M3) return Float8E4M3ToFloat(static_cast<std::uint8_t>(code));
  if (type == CodeType::kE2M1) {
    constexpr std::array kMagnitudes{0.0F, 0.5F, 1.0F, 1.5F, 2.0F, 3.0F, 4.0F, 6.0F};
    return code < 8 ? kMagnitudes[code] : -kMagnitudes[code - 8];
  }
  const int middle = nibbles ? 8 : 128;
  return static_cast<float>(code -
                            (encoding.has_zero_points ? encoding.zero_points[block] : middle));
}

}  // namespace

void DecodeRow(const HostMatrix& matrix, int row, std::span<float> out) {
  CHECK(row >= 0 && row < matrix.outputs && Count(out) == matrix.inputs, "row {} of {}", row,
        matrix.outputs);
  const std::span bytes(matrix.data + row * RowBytes(matrix), RowBytes(matrix));
  if (!matrix.encoding) {
    std::ranges::copy(Widen(bytes, matrix.dtype), out.begin());
    return;
  }
  const Encoding& encoding = *matrix.encoding;
  const int group = std::min(encoding.group_inputs, matrix.inputs);
  std::size_t block = row / encoding.group_outputs * ScaleColumns(matrix);
  for (int first = 0; first < matrix.inputs; first += group, ++block) {
    const float scale = DecodeScale(encoding, block) * encoding.global_scale;
    for (int i = first; i < std::min(first + group, matrix.inputs); ++i) {
      const int input = encoding.has_input_order ? encoding.input_order[i] : i;
      out[input] = DecodeCode(encoding, bytes.data(), input, block) * scale;
    }
  }
}

}  // namespace lockstep
