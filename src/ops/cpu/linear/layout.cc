#include "ops/cpu/linear/layout.h"

#include "base/ids.h"

namespace lockstep::cpu {

Layout LayoutFor(const HostMatrix& source, Quantization quantization, Tiling tiling) {
  Layout layout{recipe::FormatFor(source, quantization), tiling};
  if (layout.format >= Format::kFp8) {
    layout.scale_bytes = tiling.outputs * SizeOf(layout.scale_type);
    layout.header_bytes = layout.scale_bytes + (layout.has_zero_points ? tiling.outputs : 0);
  }
  layout.tile_bytes = std::ptrdiff_t{layout.header_bytes} * CeilDiv(layout.inputs, layout.group) +
                      std::ptrdiff_t{layout.inputs} / 8 * BitsOf(layout.format) * tiling.outputs;
  return layout;
}

int CellBytesOf(Format format) {
  return format == Format::kFloat16 || format == Format::kFp8 ? 2 : 4;
}

}  // namespace lockstep::cpu
