#include "checkpoint/weight_digest.h"

#include <algorithm>
#include <atomic>
#include <bit>

#include "base/ids.h"
#include "base/thread_pool.h"
#include "checkpoint/stored_matrix.h"

namespace lockstep {
namespace {

constexpr std::size_t kHashedBytesPerTask = 256 << 10;

// Hashes all that decides the numbers in one row of `matrix`, apart from its format.
Digest DigestOfRow(const HostMatrix& matrix, std::size_t row) {
  const std::size_t row_bytes = RowBytes(matrix);
  Digest digest;
  digest.Add(std::span(matrix.data + row * row_bytes, row_bytes));
  if (!matrix.encoding) return digest;

  const Encoding& encoding = *matrix.encoding;
  const std::size_t groups = ScaleColumns(matrix);
  const std::size_t first = row / encoding.group_outputs * groups;
  const std::size_t scale_bytes = SizeOf(encoding.scale_type);
  digest.Add(std::span(encoding.scales + first * scale_bytes, groups * scale_bytes));
  if (encoding.has_zero_points) {
    digest.Add(std::as_bytes(std::span(encoding.zero_points + first, groups)));
  }
  return digest;
}

}  // namespace

void WeightDigest::AddMatrix(const HostMatrix& stored, std::span<const int> rows,
                             Quantization quantization) {
  const int outputs = rows.empty() ? stored.outputs : Count(rows);
  AddFormat(stored, outputs, quantization);

  // Each rank loads about the same consecutive rows that it hashes, so hashing reads few extra
  // pages.
  const std::int64_t begin = std::int64_t{outputs} * part_ / parts_;
  const std::int64_t end = std::int64_t{outputs} * (part_ + 1) / parts_;
  const auto per_task = static_cast<std::int64_t>(CeilDiv(kHashedBytesPerTask, RowBytes(stored)));
  std::atomic<std::uint64_t> total = 0;
  threads_.ParallelFor(static_cast<int>(CeilDiv(end - begin, per_task)), [&](int task, int) {
    const std::int64_t first = begin + task * per_task;
    std::uint64_t sum = 0;
    for (std::int64_t i = first; i < std::min(first + per_task, end); ++i) {
      sum += DigestOfRow(stored, rows.empty() ? i : rows[i]).Add(earlier_rows_ + i).value();
    }
    total += sum;
  });
  row_sum_ += total;
  earlier_rows_ += outputs;
}

void WeightDigest::AddTable(const HostTable& table) {
  // An odd factor gives the table its place in the model, and the parts still add up.
  row_sum_ += table.Hash(threads_, part_, parts_) * (Digest().Add(earlier_rows_).value() | 1);
  ++earlier_rows_;
}

void WeightDigest::AddFormat(const HostMatrix& stored, int outputs, Quantization quantization) {
  common_.Add(outputs).Add(stored.inputs);
  if (!stored.encoding) {
    common_.Add(NameOf(stored.dtype)).Add(ToIndex(quantization));
    return;
  }
  const Encoding& encoding = *stored.encoding;
  common_.Add(ToIndex(encoding.code_type)).Add(ToIndex(encoding.scale_type));
  common_.Add(encoding.group_inputs).Add(std::bit_cast<std::uint32_t>(encoding.global_scale));
  if (encoding.has_input_order) {
    common_.Add(std::as_bytes(std::span(encoding.input_order, stored.inputs)));
  }
}

}  // namespace lockstep
