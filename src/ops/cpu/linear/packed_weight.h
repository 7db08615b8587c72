#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"
#include "ops/cpu/linear/layout.h"
#include "ops/weight.h"

namespace lockstep::cpu {

// One output's weights as they are stored, but in one piece. Padded, and in the packed order.
struct StoredRow {
  // Zeroes the row and sizes it for `layout`.
  void Reset(const Layout& layout);

  std::vector<std::uint8_t> cells;
  std::vector<std::uint8_t> scales;
  std::vector<std::int8_t> zero_points;
};

// The same as numbers: entry i is values[i] * scales[i / layout.group].
struct DecodedRow {
  std::vector<float> values;
  std::vector<float> scales;  // Ones, if the format has none.
  StoredRow stored;
};

// A weight in tiles. Threads may write different rows at once.
class PackedWeight final : public Weight {
 public:
  // `memory` is zeroed and holds the tiles.
  PackedWeight(const HostMatrix& source, const Layout& layout, std::shared_ptr<std::byte> memory);

  static std::int64_t TileBytes(int outputs, const Layout& layout);
  static std::int64_t Bytes(const HostMatrix& source, const Layout& layout);

  std::int64_t bytes() const override { return bytes_; }
  const Layout& layout() const { return layout_; }
  int tiles() const { return CeilDiv(outputs(), layout_.tiling.outputs); }
  const std::byte* Tile(int tile) const { return memory_.get() + tile * layout_.tile_bytes; }
  // The input at each packed position. Empty if that is the natural order.
  std::span<const std::int32_t> input_order() const { return input_order_; }

  void Write(int output, const StoredRow& row);
  void Read(int output, DecodedRow& row) const;
  // Like Read, but the values are the weights themselves, and the scales are ones.
  void Dequantize(int output, DecodedRow& row) const;

  // Puts a row of activations in the packed order, and pads it to layout().inputs.
  void Arrange(const float* x, float* out) const;

 private:
  Layout layout_;
  std::int64_t bytes_;
  std::shared_ptr<std::byte> memory_;
  std::vector<std::int32_t> input_order_;
};

}  // namespace lockstep::cpu
