#include "ops/cpu/linear/layout.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep::cpu {
namespace {

Layout EncodedLayout(const Encoding& encoding, int inputs) {
  CHECK(encoding.Supports(inputs), "an encoding with groups of {}", encoding.group_inputs);
  constexpr std::array kByCode{Format::kInt4, Format::kInt8, Format::kFp4, Format::kFp8};
  return {.format = kByCode.at(ToIndex(encoding.code_type)),
          .group = encoding.group_inputs >= inputs ? kSpan : std::min(encoding.group_inputs, kSpan),
          .scale_type = encoding.scale_type,
          .scale_factor = encoding.global_scale,
          .has_zero_points = encoding.has_zero_points};
}

Layout LoadedLayout(DType dtype, Quantization quantization) {
  if (quantization == Quantization::kInt8) return {.format = Format::kInt8, .group = kBlock};
  if (quantization == Quantization::kInt4) return {.format = Format::kInt4, .group = kBlock};
  if (quantization == Quantization::kFp8) {
    return {.format = Format::kFp8, .group = 128, .scale_type = ScaleType::kBFloat16};
  }
  constexpr std::array kByType{Format::kFloat32, Format::kFloat16, Format::kBFloat16};
  return {.format = kByType.at(ToIndex(dtype))};
}

}  // namespace

Layout LayoutFor(const HostMatrix& source, Quantization quantization, Tiling tiling) {
  CHECK(source.outputs > 0 && source.inputs > 0, "a weight of {} by {}", source.outputs,
        source.inputs);
  Layout layout = source.encoding ? EncodedLayout(*source.encoding, source.inputs)
                                  : LoadedLayout(source.dtype, quantization);
  layout.tiling = tiling;
  layout.inputs = RoundUp(source.inputs, kBlock);
  layout.run = std::min(layout.group, kBlock);
  // An E4M3 code that is shifted into a float16 reads 256 times too small.
  if (layout.format == Format::kFp8) layout.scale_factor *= 256;
  if (layout.format == Format::kFp4) layout.scale_factor /= 2;
  if (layout.format >= Format::kFp8) {
    layout.scale_bytes = tiling.outputs * SizeOf(layout.scale_type);
    layout.header_bytes = layout.scale_bytes + (layout.has_zero_points ? tiling.outputs : 0);
  }
  layout.tile_bytes = std::ptrdiff_t{layout.header_bytes} * CeilDiv(layout.inputs, layout.group) +
                      std::ptrdiff_t{layout.inputs} / 8 * BitsOf(layout.format) * tiling.outputs;
  return layout;
}

int BitsOf(Format format) { return std::array{32, 16, 16, 8, 8, 4, 4}.at(ToIndex(format)); }

int CellBytesOf(Format format) {
  return format == Format::kFloat16 || format == Format::kFp8 ? 2 : 4;
}

}  // namespace lockstep::cpu
