#include "ops/row_reader.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "base/check.h"
#include "base/ids.h"
#include "ops/rounding.h"

namespace lockstep::recipe {
namespace {

// out[i] = map(in[i]) for a multiple of kBlock elements. The copies let the compiler use vectors
// without knowing about alignment or overlap.
template <typename In, typename Map>
void MapElements(const void* in, int count, void* out, Map map) {
  using Out = decltype(map(In{}));
  constexpr int kLanes = 8;
  for (int first = 0; first < count; first += kLanes) {
    std::array<In, kLanes> from;
    std::array<Out, kLanes> to;
    std::memcpy(from.data(), static_cast<const std::byte*>(in) + first * sizeof(In), sizeof from);
    for (int i = 0; i < kLanes; ++i) to[i] = map(from[i]);
    std::memcpy(static_cast<std::byte*>(out) + first * sizeof(Out), to.data(), sizeof to);
  }
}

}  // namespace

std::vector<std::int32_t> ReadInputOrder(const HostMatrix& source) {
  if (!source.encoding || !source.encoding->has_input_order) return {};
  std::vector<std::int32_t> order(source.inputs);
  std::memcpy(order.data(), source.encoding->input_order, order.size() * sizeof(std::int32_t));
  for (const int input : order) {
    CHECK(input >= 0 && input < source.inputs, "input {} of {} in an order", input, source.inputs);
  }
  return order;
}

RowReader::RowReader(const HostMatrix& source, const WeightFormat& format,
                     std::span<const std::int32_t> input_order, const Quantizers& quantizers)
    : source_(source),
      format_(format),
      input_order_(input_order),
      quantizers_(quantizers),
      values_(static_cast<std::size_t>(format.inputs) * CeilDiv(BitsOf(format.format), 8)) {
  if (format.format < Format::kFp8) return;
  zero_points_.resize(CeilDiv(format.inputs, format.group));
  scales_.resize(zero_points_.size() * SizeOf(format.scale_type));
  if (source.encoding) return;
  floats_.resize(format.inputs);
  words_.resize(format.inputs);
}

void RowReader::Read(int output) {
  if (format_.format < Format::kFp8) {
    CopyFloats(output);
  } else if (source_.encoding) {
    CopyCodes(output);
    CopyScales(output);
  } else {
    Widen(output);
    Quantize();
  }
}

void RowReader::CopyRow(int output, void* out) const {
  const std::size_t bytes = static_cast<std::size_t>(source_.inputs) * SizeOf(source_.dtype);
  std::memcpy(out, source_.data + output * bytes, bytes);
}

void RowReader::CopyFloats(int output) {
  CopyRow(output, values_.data());
  if (format_.format != Format::kBFloat16) return;
  MapElements<std::int16_t>(values_.data(), format_.inputs, values_.data(), [](std::int16_t bits) {
    return static_cast<std::int16_t>((bits & 0x7FFF) < (kSmallestBFloat16 >> 16) ? 0 : bits);
  });
}

void RowReader::Widen(int output) {
  if (source_.dtype == DType::kFloat32) return CopyRow(output, floats_.data());
  CopyRow(output, words_.data());
  if (source_.dtype == DType::kFloat16) {
    std::ranges::transform(words_, floats_.begin(), Float16ToFloat);
  } else {
    MapElements<std::uint16_t>(words_.data(), format_.inputs, floats_.data(),
                               [](std::uint16_t bits) { return BFloat16ToFloat(bits); });
  }
}

void RowReader::Quantize() {
  if (format_.format != Format::kFp8) {
    const auto quantize =
        format_.format == Format::kInt4 ? quantizers_.to_int4 : quantizers_.to_int8;
    return quantize(floats_.data(), format_.inputs / kBlock, values_.data(), scales_.data());
  }
  for (int first = 0, group = 0; first < format_.inputs; first += format_.group, ++group) {
    const auto weights =
        std::span(floats_).subspan(first, std::min(format_.group, format_.inputs - first));
    const std::uint16_t scale = QuantizeToFp8(weights, &values_[first]);
    std::memcpy(&scales_[group * sizeof scale], &scale, sizeof scale);
  }
}

void RowReader::CopyCodes(int output) {
  const int inputs = source_.inputs;
  const bool nibbles = BitsOf(format_.format) == 4;
  const std::ptrdiff_t row_bytes = nibbles ? CeilDiv(inputs, 2) : inputs;
  const auto* from = reinterpret_cast<const std::uint8_t*>(source_.data) + output * row_bytes;
  const auto code = [=](int i) { return nibbles ? from[i / 2] >> i % 2 * 4 & 15 : from[i]; };
  if (!input_order_.empty()) {
    std::ranges::transform(input_order_, values_.begin(), code);
  } else if (nibbles) {
    const int whole = inputs / (2 * kBlock) * kBlock;
    MapElements<std::uint8_t>(from, whole, values_.data(), [](std::uint8_t pair) {
      return static_cast<std::uint16_t>((pair | pair << 4) & 0x0F0F);
    });
    for (int i = 2 * whole; i < inputs; ++i) values_[i] = code(i);
  } else {
    std::copy_n(from, inputs, values_.begin());
  }
}

void RowReader::CopyScales(int output) {
  const Encoding& encoding = *source_.encoding;
  const int size = SizeOf(format_.scale_type);
  const int block = std::min(encoding.group_inputs, source_.inputs);
  const std::ptrdiff_t row =
      std::ptrdiff_t{output / encoding.group_outputs} * CeilDiv(source_.inputs, block);
  const int middle = format_.format == Format::kInt8 ? 128 : 8;
  for (int first = 0, group = 0; first < source_.inputs; first += format_.group, ++group) {
    const std::ptrdiff_t index = row + first / block;
    std::memcpy(&scales_[group * size], encoding.scales + index * size, size);
    if (encoding.has_zero_points) {
      zero_points_[group] = static_cast<std::int8_t>(encoding.zero_points[index] - middle);
    }
    // Kernels read E4M3's NaN as a number, so the scale carries it. All ones is every type's NaN.
    if (format_.format == Format::kFp8 && HasNan(first)) {
      std::memset(&scales_[group * size], 0xFF, size);
    }
  }
}

bool RowReader::HasNan(int first) const {
  const int count = std::min(format_.group, source_.inputs - first);
  return std::memchr(&values_[first], 0x7F, count) != nullptr ||
         std::memchr(&values_[first], 0xFF, count) != nullptr;
}

}  // namespace lockstep::recipe
