#include "checkpoint/stored_matrix.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep {
namespace {

// Row i of the result is row rows[i] / sharing of `from`. If the rows must be copied, `copy` owns
// the result.
template <typename Byte>
const Byte* Gather(const Byte* from, std::size_t row_bytes, std::span<const int> rows, int sharing,
                   std::unique_ptr<Byte[]>& copy) {
  const auto apart = [](int row, int next) { return next != row + 1; };
  if (sharing == 1 && std::ranges::adjacent_find(rows, apart) == rows.end()) {
    return from + rows.front() * row_bytes;
  }
  copy = std::make_unique_for_overwrite<Byte[]>(rows.size() * row_bytes);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::memcpy(&copy[i * row_bytes], from + rows[i] / sharing * row_bytes, row_bytes);
  }
  return copy.get();
}

HostMatrix WithOutputs(HostMatrix matrix, int outputs) {
  matrix.outputs = outputs;
  if (matrix.encoding) matrix.encoding->group_outputs = 1;
  return matrix;
}

}  // namespace

StoredMatrix SelectRows(StoredMatrix whole, std::vector<int> rows) {
  for (int& row : rows) {
    CHECK(row >= 0 && row < whole.outline.outputs, "row {} of {}", row, whole.outline.outputs);
    if (!whole.rows.empty()) row = whole.rows[row];
  }
  return {WithOutputs(whole.outline, Count(rows)), std::move(whole.read), std::move(rows)};
}

std::vector<StoredMatrix> BFloat16Terms(const StoredMatrix& matrix) {
  const auto term = [&](bool remainder) {
    StoredMatrix result = matrix;
    result.outline.dtype = DType::kBFloat16;
    result.read = [read = matrix.read, remainder](const MatrixConsumer& consume) {
      read([&](const HostMatrix& stored) {
        std::vector<std::uint16_t> bits;
        for (const float x :
             Widen({stored.data, stored.outputs * RowBytes(stored)}, stored.dtype)) {
          const std::uint16_t high = FloatToBFloat16(x);
          bits.push_back(remainder ? FloatToBFloat16(x - BFloat16ToFloat(high)) : high);
        }
        consume({std::as_bytes(std::span(bits)).data(), DType::kBFloat16, stored.outputs,
                 stored.inputs});
      });
    };
    return result;
  };
  return {term(false), term(true)};
}

void LendRows(const HostMatrix& stored, std::span<const int> rows, const MatrixConsumer& consume) {
  if (rows.empty()) return consume(stored);
  HostMatrix part = WithOutputs(stored, Count(rows));
  std::unique_ptr<std::byte[]> data;
  part.data = Gather(stored.data, RowBytes(stored), rows, 1, data);
  if (!stored.encoding) return consume(part);

  // Each row gets scales of its own, so a block may straddle the selection.
  const Encoding& encoding = *stored.encoding;
  const std::size_t groups = ScaleColumns(stored);
  std::unique_ptr<std::byte[]> scales;
  part.encoding->scales = Gather(encoding.scales, groups * SizeOf(encoding.scale_type), rows,
                                 encoding.group_outputs, scales);
  std::unique_ptr<std::uint8_t[]> zero_points;
  if (encoding.has_zero_points) {
    part.encoding->zero_points =
        Gather(encoding.zero_points, groups, rows, encoding.group_outputs, zero_points);
  }
  consume(part);
}

std::size_t RowBytes(const HostMatrix& matrix) {
  const auto inputs = static_cast<std::size_t>(matrix.inputs);
  if (!matrix.encoding) return inputs * SizeOf(matrix.dtype);
  const CodeType type = matrix.encoding->code_type;
  return type == CodeType::kInt4 || type == CodeType::kE2M1 ? (inputs + 1) / 2 : inputs;
}

std::size_t ScaleRows(const HostMatrix& matrix) {
  return CeilDiv<std::size_t>(matrix.outputs, matrix.encoding->group_outputs);
}

std::size_t ScaleColumns(const HostMatrix& matrix) {
  return CeilDiv<std::size_t>(matrix.inputs, matrix.encoding->group_inputs);
}

std::vector<float> Widen(std::span<const std::byte> bytes, DType dtype) {
  std::vector<float> values(bytes.size() / SizeOf(dtype));
  if (dtype == DType::kFloat32) {
    std::ranges::copy(bytes, std::as_writable_bytes(std::span(values)).begin());
    return values;
  }
  for (std::size_t i = 0; i < values.size(); ++i) {
    std::uint16_t bits = 0;
    std::memcpy(&bits, &bytes[i * sizeof bits], sizeof bits);
    values[i] = dtype == DType::kFloat16 ? Float16ToFloat(bits) : BFloat16ToFloat(bits);
  }
  return values;
}

}  // namespace lockstep
