#include "ops/weight_format.h"

#include <algorithm>
#include <array>

#include "base/check.h"
#include "base/ids.h"

namespace lockstep::recipe {
namespace {

WeightFormat EncodedFormat(const Encoding& encoding, int inputs) {
  CHECK(encoding.Supports(inputs), "an encoding with groups of {}", encoding.group_inputs);
  constexpr std::array kByCode{Format::kInt4, Format::kInt8, Format::kFp4, Format::kFp8};
  return {.format = kByCode.at(ToIndex(encoding.code_type)),
          .group = encoding.group_inputs >= inputs ? kSpan : std::min(encoding.group_inputs, kSpan),
          .scale_type = encoding.scale_type,
          .scale_factor = encoding.global_scale,
          .has_zero_points = encoding.has_zero_points};
}

WeightFormat LoadedFormat(DType dtype, Quantization quantization) {
  if (quantization == Quantization::kInt8) return {.format = Format::kHadamard8, .group = kBlock};
  if (quantization == Quantization::kInt4) return {.format = Format::kInt4, .group = kBlock};
  if (quantization == Quantization::kFp8) {
    return {.format = Format::kFp8, .group = 128, .scale_type = ScaleType::kBFloat16};
  }
  constexpr std::array kByType{Format::kFloat32, Format::kFloat16, Format::kBFloat16};
  return {.format = kByType.at(ToIndex(dtype))};
}

}  // namespace

WeightFormat FormatFor(const HostMatrix& source, Quantization quantization) {
  CHECK(source.outputs > 0 && source.inputs > 0, "a weight of {} by {}", source.outputs,
        source.inputs);
  WeightFormat result = source.encoding ? EncodedFormat(*source.encoding, source.inputs)
                                        : LoadedFormat(source.dtype, quantization);
  result.inputs = RoundUp(source.inputs, kBlock);
  result.run = std::min(result.group, kBlock);
  // An E4M3 code that is shifted into a float16 reads 256 times too small.
  if (result.format == Format::kFp8) result.scale_factor *= 256;
  if (result.format == Format::kFp4) result.scale_factor /= 2;
  return result;
}

}  // namespace lockstep::recipe
