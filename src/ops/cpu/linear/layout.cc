#include "ops/cpu/linear/layout.h"

#include "base/ids.h"

namespace lockstep::cpu {
namespace {

std::ptrdiff_t TileBytes(const Layout& layout) {
  return std::ptrdiff_t{layout.header_bytes} * CeilDiv(layout.inputs, layout.group) +
         std::ptrdiff_t{layout.inputs} / 8 * BitsOf(layout.format) * layout.tiling.outputs;
}

}  // namespace

Layout LayoutFor(const HostMatrix& source, Quantization quantization, Tiling tiling) {
  Layout layout{recipe::FormatFor(source, quantization), tiling};
  if (layout.format >= Format::kFp8) {
    layout.scale_bytes = tiling.outputs * SizeOf(layout.scale_type);
    layout.header_bytes = layout.scale_bytes + (layout.has_zero_points ? tiling.outputs : 0);
  }
  layout.tile_bytes = TileBytes(layout);
  return layout;
}

Layout Expanded(const Layout& layout) {
  Layout expanded{{.inputs = layout.inputs}, layout.tiling};
  expanded.tile_bytes = TileBytes(expanded);
  return expanded;
}

Layout Unpacked(const Layout& layout) {
  Layout unpacked = layout;
  unpacked.format = Format::kInt8;
  unpacked.scale_type = ScaleType::kFloat32;
  unpacked.scale_factor = 1;
  unpacked.scale_bytes = layout.tiling.outputs * SizeOf(unpacked.scale_type);
  // The zero points are padded, so that the cells stay aligned.
  unpacked.header_bytes = unpacked.scale_bytes * (layout.has_zero_points ? 2 : 1);
  unpacked.tile_bytes = TileBytes(unpacked);
  return unpacked;
}

int CellBytesOf(Format format) {
  return format == Format::kFloat16 || format == Format::kFp8 ? 2 : 4;
}

}  // namespace lockstep::cpu
