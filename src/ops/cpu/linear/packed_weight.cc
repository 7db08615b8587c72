#include "ops/cpu/linear/packed_weight.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "ops/hadamard.h"
#include "ops/row_reader.h"

namespace lockstep::cpu {
namespace {

template <typename T>
T Element(const std::vector<std::uint8_t>& bytes, int index) {
  T value;
  std::memcpy(&value, bytes.data() + index * sizeof(T), sizeof(T));
  return value;
}

// Calls `copy(offset in the tile, offset in the row, bytes)` for each part of one output's row.
template <int kCell, typename Row, typename Copy>
void ForEachPart(const Layout& layout, std::byte* tile, int lane, Row& row, Copy copy) {
  const int width = layout.tiling.outputs;
  const int scale_size = layout.scale_bytes / width;
  const int bits = BitsOf(layout.format);
  auto* cell = row.cells.data();
  for (int first = 0, group = 0; first < layout.inputs; first += layout.group, ++group) {
    for (int i = 0; i < scale_size; ++i) {
      copy(tile + lane * scale_size + i, &row.scales[group * scale_size + i], 1);
    }
    if (layout.has_zero_points) copy(tile + layout.scale_bytes + lane, &row.zero_points[group], 1);
    tile += layout.header_bytes;
    const auto* end = cell + std::min(layout.group, layout.inputs - first) * bits / 8;
#pragma GCC unroll 4
    for (; cell != end; cell += kCell, tile += width * kCell) {
      copy(tile + lane * kCell, cell, kCell);
    }
  }
}

template <typename Row, typename Copy>
void ForEachPart(const Layout& layout, std::byte* tiles, int output, Row& row, Copy copy) {
  std::byte* tile = tiles + output / layout.tiling.outputs * layout.tile_bytes;
  const int lane = output % layout.tiling.outputs;
  if (CellBytesOf(layout.format) == 2) {
    ForEachPart<2>(layout, tile, lane, row, copy);
  } else {
    ForEachPart<4>(layout, tile, lane, row, copy);
  }
}

float ScaleAt(ScaleType type, const std::vector<std::uint8_t>& scales, int group) {
  if (SizeOf(type) == 1) return recipe::ScaleValue(type, scales[group]);
  return recipe::ScaleValue(type, SizeOf(type) == 2 ? Element<std::uint16_t>(scales, group)
                                                    : Element<std::uint32_t>(scales, group));
}

void DecodeValues(const Layout& layout, const StoredRow& row, std::vector<float>& values) {
  const auto fill = [&](auto value_at) {
    for (int i = 0; i < layout.inputs; ++i) values[i] = static_cast<float>(value_at(i));
  };
  const auto word = [&](int i) { return Element<std::uint16_t>(row.cells, i); };
  const auto nibble = [&](int i) { return row.cells[i / 8 * 4 + i % 4] >> (i & 4) & 15; };
  const auto zero = [&](int i) {
    return layout.has_zero_points ? row.zero_points[i / layout.group] : 0;
  };
  switch (layout.format) {
    case Format::kFloat32:
      return fill([&](int i) { return Element<float>(row.cells, i); });
    case Format::kFloat16:
      return fill([&](int i) { return Float16ToFloat(word(i)); });
    case Format::kBFloat16:
      return fill([&](int i) { return BFloat16ToFloat(word(i)); });
    case Format::kFp8:
      return fill([&](int i) { return recipe::ShiftedE4M3(row.cells[i]); });
    case Format::kInt8:
    case Format::kHadamard8:
      return fill([&](int i) {
        const auto flip = static_cast<std::uint8_t>(layout.tiling.int8_flip >> i % 4 * 8);
        return (row.cells[i] ^ flip) - 128 - zero(i);
      });
    case Format::kInt4:
      return fill([&](int i) { return nibble(i) - 8 - zero(i); });
    case Format::kFp4:
      return fill([&](int i) { return kFp4Values[nibble(i)]; });
  }
}

}  // namespace

void StoredRow::Reset(const Layout& layout) {
  const std::size_t groups = CeilDiv(layout.inputs, layout.group);
  cells.assign(static_cast<std::size_t>(layout.inputs) / 8 * BitsOf(layout.format), 0);
  scales.assign(groups * SizeOf(layout.scale_type), 0);
  zero_points.assign(groups, 0);
}

PackedWeight::PackedWeight(const HostMatrix& source, const Layout& layout,
                           std::shared_ptr<std::byte> memory)
    : Weight(source.outputs, source.inputs),
      layout_(layout),
      bytes_(Bytes(source, layout)),
      memory_(std::move(memory)),
      input_order_(recipe::ReadInputOrder(source)) {}

std::int64_t PackedWeight::TileBytes(int outputs, const Layout& layout) {
  return CeilDiv(outputs, layout.tiling.outputs) * layout.tile_bytes;
}

std::int64_t PackedWeight::Bytes(const HostMatrix& source, const Layout& layout) {
  const bool ordered = source.encoding && source.encoding->has_input_order;
  return TileBytes(source.outputs, layout) + (ordered ? std::int64_t{4} * source.inputs : 0);
}

void PackedWeight::Write(int output, const StoredRow& row) {
  ForEachPart(layout_, memory_.get(), output, row,
              [](void* packed, const void* part, int bytes) { std::memcpy(packed, part, bytes); });
}

void PackedWeight::Read(int output, DecodedRow& row) const {
  row.stored.Reset(layout_);
  ForEachPart(layout_, memory_.get(), output, row.stored,
              [](const void* packed, void* part, int bytes) { std::memcpy(part, packed, bytes); });
  row.values.resize(layout_.inputs);
  DecodeValues(layout_, row.stored, row.values);
  row.scales.assign(CeilDiv(layout_.inputs, layout_.group), 1);
  if (layout_.format < Format::kFp8) return;
  for (int group = 0; group < Count(row.scales); ++group) {
    row.scales[group] =
        ScaleAt(layout_.scale_type, row.stored.scales, group) * layout_.scale_factor;
  }
}

void PackedWeight::Dequantize(int output, DecodedRow& row) const {
  Read(output, row);
  for (int first = 0; first < layout_.inputs; first += layout_.group) {
    float& scale = row.scales[first / layout_.group];
    if (layout_.format == Format::kHadamard8) {
      Hadamard(&row.values[first]);
      scale *= kHadamardShare;
    }
    const int end = std::min(first + layout_.group, layout_.inputs);
    for (int i = first; i < end; ++i) row.values[i] *= scale;
    scale = 1;
  }
}

void PackedWeight::Arrange(const float* x, float* out) const {
  if (input_order_.empty()) {
    std::copy_n(x, inputs(), out);
  } else {
    std::ranges::transform(input_order_, out, [x](int input) { return x[input]; });
  }
  std::fill(out + inputs(), out + layout_.inputs, 0.0F);
}

}  // namespace lockstep::cpu
