#include "checkpoint/stored_matrix.h"

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep {
namespace {

// Row i of the result is row rows[i] / sharing of `from`.
template <typename Byte>
std::unique_ptr<Byte[]> Gather(const Byte* from, std::size_t row_bytes, std::span<const int> rows,
                               int sharing) {
  auto gathered = std::make_unique_for_overwrite<Byte[]>(rows.size() * row_bytes);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::memcpy(&gathered[i * row_bytes], from + rows[i] / sharing * row_bytes, row_bytes);
  }
  return gathered;
}

HostMatrix WithOutputs(HostMatrix matrix, int outputs) {
  matrix.outputs = outputs;
  if (matrix.encoding) matrix.encoding->group_outputs = 1;
  return matrix;
}

void LendRows(const HostMatrix& whole, std::span<const int> rows, const MatrixConsumer& consume) {
  HostMatrix part = WithOutputs(whole, Count(rows));
  const auto data = Gather(whole.data, RowBytes(whole), rows, 1);
  part.data = data.get();
  if (!whole.encoding) return consume(part);

  const Encoding& encoding = *whole.encoding;
  const std::size_t groups = ScaleColumns(whole);
  const auto scales =
      Gather(encoding.scales, groups * SizeOf(encoding.scale_type), rows, encoding.group_outputs);
  const auto zero_points = encoding.has_zero_points
                               ? Gather(encoding.zero_points, groups, rows, encoding.group_outputs)
                               : nullptr;
  part.encoding->scales = scales.get();
  part.encoding->zero_points = zero_points.get();
  consume(part);
}

}  // namespace

StoredMatrix SelectRows(StoredMatrix whole, std::vector<int> rows) {
  for (const int row : rows) {
    CHECK(row >= 0 && row < whole.outline.outputs, "row {} of {}", row, whole.outline.outputs);
  }
  const HostMatrix outline = WithOutputs(whole.outline, Count(rows));
  return {outline,
          [read = std::move(whole.read), rows = std::move(rows)](const MatrixConsumer& consume) {
            read([&](const HostMatrix& matrix) { LendRows(matrix, rows, consume); });
          }};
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
