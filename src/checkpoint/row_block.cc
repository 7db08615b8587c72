#include "checkpoint/row_block.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "checkpoint/decode_row.h"

namespace lockstep {
namespace {

void StoreFloat(float value, DType dtype, std::byte* to) {
  if (dtype == DType::kFloat32) {
    std::memcpy(to, &value, sizeof value);
    return;
  }
  const std::uint16_t bits =
      dtype == DType::kFloat16 ? FloatToFloat16(value) : FloatToBFloat16(value);
  std::memcpy(to, &bits, sizeof bits);
}

}  // namespace

StoredMatrix CutBlock(const HostMatrix& whole, const RowBlock& block, DType decoded) {
  const int count = block.rows.count;
  if (!block.transposed && !(whole.encoding && whole.encoding->has_input_order)) {
    std::vector<int> rows(count);
    std::iota(rows.begin(), rows.end(), block.rows.first);
    return SelectRows({whole, [=](const MatrixConsumer& consume) { consume(whole); }},
                      std::move(rows));
  }
  const HostMatrix outline{.dtype = whole.encoding ? decoded : whole.dtype,
                           .outputs = block.transposed ? whole.inputs : count,
                           .inputs = block.transposed ? count : whole.inputs};
  return {outline, [=](const MatrixConsumer& consume) {
            const std::size_t size = SizeOf(outline.dtype);
            const std::size_t row_step = block.transposed ? size : RowBytes(outline);
            const std::size_t input_step = block.transposed ? RowBytes(outline) : size;
            std::vector<std::byte> bytes(RowBytes(outline) * outline.outputs);
            std::vector<float> values(whole.inputs);
            for (int row = 0; row < count; ++row) {
              DecodeRow(whole, block.rows.first + row, values);
              for (int i = 0; i < whole.inputs; ++i) {
                StoreFloat(values[i], outline.dtype, &bytes[row * row_step + i * input_step]);
              }
            }
            HostMatrix filled = outline;
            filled.data = bytes.data();
            consume(filled);
          }};
}

}  // namespace lockstep
