#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/quantize.h"
#include "ops/weight.h"
#include "ops/weight_format.h"

namespace lockstep::recipe {

// The input at each packed position of `source`. Empty if that is the natural order.
std::vector<std::int32_t> ReadInputOrder(const HostMatrix& source);

// Gives a matrix's rows in `format`, for a device to lay out, and quantises them if that has codes
// where `source` has floats. One for each thread. Its arguments must outlive it.
class RowReader {
 public:
  RowReader(const HostMatrix& source, const WeightFormat& format,
            std::span<const std::int32_t> input_order,
            const Quantizers& quantizers = kPortableQuantizers);

  void Read(int output);

  // Padded, and in the packed order: floats as they are stored, or a byte for each code. Integer
  // codes are unsigned.
  std::span<const std::uint8_t> values() const { return values_; }
  std::span<const std::uint8_t> scales() const { return scales_; }
  // Counted from the middle of the codes' range.
  std::span<const std::int8_t> zero_points() const { return zero_points_; }

 private:
  void CopyRow(int output, void* out) const;
  void CopyFloats(int output);
  void Widen(int output);
  void Quantize();
  void CopyCodes(int output);
  void CopyScales(int output);
  bool HasNan(int first) const;

  const HostMatrix& source_;
  const WeightFormat& format_;
  std::span<const std::int32_t> input_order_;
  const Quantizers& quantizers_;
  std::vector<std::uint16_t> words_;
  std::vector<float> floats_;
  std::vector<std::uint8_t> values_;
  std::vector<std::uint8_t> scales_;
  std::vector<std::int8_t> zero_points_;
};

}  // namespace lockstep::recipe
