#include "ops/tensor_core_weights.h"

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstring>

#include "base/ids.h"
#include "ops/quantize.h"

namespace lockstep::recipe {
namespace {

// Each block's largest magnitude gets the code 127. A block that is not finite gets a NaN scale.
void QuantizeToPlainInt8(const float* weights, int blocks, std::uint8_t* codes,
                         std::uint8_t* scales) {
  for (int block = 0; block < blocks; ++block, weights += kBlock, codes += kBlock) {
    float largest = 0;
    for (int i = 0; i < kBlock; ++i) {
      if (std::isnan(weights[i]) || std::abs(weights[i]) > largest) largest = std::abs(weights[i]);
    }
    const std::uint16_t bits = FloatToFloat16(largest / 127);
    std::memcpy(scales + block * sizeof bits, &bits, sizeof bits);
    const float scale = Float16ToFloat(bits);
    for (int i = 0; i < kBlock; ++i) {
      const float code = std::isnormal(scale) ? std::nearbyint(weights[i] / scale) : 0;
      codes[i] = static_cast<std::uint8_t>(128 + std::clamp(code, -127.0F, 127.0F));
    }
  }
}

const Quantizers& TensorCoreQuantizers() {
  static const Quantizers quantizers{QuantizeToPlainInt8, kPortableQuantizers.to_int4};
  return quantizers;
}

}  // namespace

WeightFormat TensorCoreFormatFor(const HostMatrix& source, Quantization quantization, DType dtype) {
  WeightFormat format = FormatFor(source, quantization);
  if (format.format < Format::kFp8) {
    format.format = dtype == DType::kFloat16 ? Format::kFloat16 : Format::kBFloat16;
  }
  if (format.format == Format::kHadamard8) format.format = Format::kInt8;
  format.inputs = RoundUp(source.inputs, kChunk);
  return format;
}

TensorCoreRowReader::TensorCoreRowReader(const HostMatrix& source, const WeightFormat& format,
                                         DType dtype, std::span<const std::int32_t> input_order)
    : source_(source),
      format_(format),
      dtype_(dtype),
      codes_(source, format, input_order, TensorCoreQuantizers()),
      values_(format.inputs),
      scales_(codes_.zero_points().size()) {}

void TensorCoreRowReader::Read(int output) {
  if (format_.format < Format::kFp8) {
    ReadFloats(output);
  } else {
    ReadCodes(output);
  }
}

std::uint16_t TensorCoreRowReader::WeightAt(int input) const {
  const std::uint16_t code = values_[input];
  if (format_.format < Format::kFp8) return code;
  const float value = format_.format == Format::kFp8   ? ShiftedE4M3(code)
                      : format_.format == Format::kFp4 ? kFp4Values[code]
                                                       : static_cast<float>(code - ZeroCode(input));
  const float scale =
      ScaleValue(format_.scale_type, scales_[input / format_.group]) * format_.scale_factor;
  return RoundToOperand(dtype_, value * scale);
}

void TensorCoreRowReader::ReadFloats(int output) {
  const std::size_t size = SizeOf(source_.dtype);
  const std::byte* const row = source_.data + output * size * source_.inputs;
  if (source_.dtype == dtype_) {
    std::memcpy(values_.data(), row, size * source_.inputs);
    return;
  }
  for (int input = 0; input < source_.inputs; ++input) {
    float value = 0;
    if (source_.dtype == DType::kFloat32) {
      std::memcpy(&value, row + input * size, sizeof value);
    } else {
      std::uint16_t bits = 0;
      std::memcpy(&bits, row + input * size, sizeof bits);
      value = WidenOperand(source_.dtype, bits);
    }
    values_[input] = RoundToOperand(dtype_, value);
  }
}

void TensorCoreRowReader::ReadCodes(int output) {
  codes_.Read(output);
  std::ranges::copy(codes_.values(), values_.begin());
  // Any other code could overflow a float16, and an infinity times the padding's zero is NaN.
  for (int input = source_.inputs; input < format_.inputs; ++input) {
    values_[input] = std::clamp(ZeroCode(input), 0, (1 << BitsOf(format_.format)) - 1);
  }
  const int size = SizeOf(format_.scale_type);
  for (int group = 0; group < Count(scales_); ++group) {
    std::uint32_t bits = 0;
    std::memcpy(&bits, &codes_.scales()[group * size], size);
    // An infinite scale becomes all ones, a NaN, so that a kernel may split a scale into two terms.
    scales_[group] = std::isinf(ScaleValue(format_.scale_type, bits)) ? ~0U : bits;
  }
}

int TensorCoreRowReader::ZeroCode(int input) const {
  if (format_.format == Format::kFp8 || format_.format == Format::kFp4) return 0;
  return (1 << (BitsOf(format_.format) - 1)) + zero_points()[input / format_.group];
}

}  // namespace lockstep::recipe
