#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/dtype.h"
#include "ops/row_reader.h"
#include "ops/weight.h"
#include "ops/weight_format.h"

// What a weight is in the arithmetics of tensor cores (docs/internals/arithmetic.md).
namespace lockstep::recipe {

// A row's inputs are padded with zeros to a multiple of this.
inline constexpr int kChunk = 64;

// `dtype` is float16 or bfloat16.
constexpr std::uint16_t RoundToOperand(DType dtype, float value) {
  return dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value);
}
constexpr float WidenOperand(DType dtype, std::uint16_t bits) {
  return dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
}

// Floats that are not quantised become `dtype`. Activations are never 8-bit here, so
// Quantization::kInt8 gives plain integers, without the Hadamard transform.
WeightFormat TensorCoreFormatFor(const HostMatrix& source, Quantization quantization, DType dtype);

// Gives a matrix's rows in a format from TensorCoreFormatFor, padded and in the packed order. One
// for each thread. Its arguments must outlive it.
class TensorCoreRowReader {
 public:
  TensorCoreRowReader(const HostMatrix& source, const WeightFormat& format, DType dtype,
                      std::span<const std::int32_t> input_order);

  void Read(int output);

  // The bits of each 16-bit float, or each code. Integer codes are unsigned.
  std::span<const std::uint16_t> values() const { return values_; }
  // The bits of each group's scale.
  std::span<const std::uint32_t> scales() const { return scales_; }
  // Counted from the middle of the codes' range.
  std::span<const std::int8_t> zero_points() const { return codes_.zero_points(); }

  // The bits of the number that a tensor core multiplies: dtype((code - zero point) * scale).
  std::uint16_t WeightAt(int input) const;

 private:
  void ReadFloats(int output);
  void ReadCodes(int output);
  int ZeroCode(int input) const;

  const HostMatrix& source_;
  const WeightFormat& format_;
  DType dtype_;
  RowReader codes_;
  std::vector<std::uint16_t> values_;
  std::vector<std::uint32_t> scales_;
};

}  // namespace lockstep::recipe
