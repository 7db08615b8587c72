#include "checkpoint/formats/parts.h"

#include <algorithm>
#include <set>

#include <fmt/core.h>

#include "base/ids.h"

namespace lockstep {
namespace {

std::int64_t Extent(const Tensor& tensor, std::size_t axis) {
  return axis < tensor.shape().size() ? tensor.shape()[axis] : 1;
}

HostMatrix Outline(const Module& module, Encoding encoding, const Tensor& scales) {
  encoding.scale_type = ScaleTypeOf(scales.FloatType());
  if (!encoding.Supports(module.inputs)) {
    scales.Refuse(fmt::format("implies groups of {}, which are too small. See docs/formats.md.",
                              encoding.group_inputs));
  }
  return {.outputs = module.outputs, .inputs = module.inputs, .encoding = encoding};
}

}  // namespace

int ChooseBits(const Module& module, const Tensor& codes,
               const std::function<Shape(int bits)>& shape_for) {
  const std::set<int>& widths = module.quantization.integer_bits();
  if (widths.empty()) {
    codes.Refuse(
        "holds packed integers, but config.json has no quantization_config that gives their "
        "width. Copy the quantiser's settings there.");
  }
  const auto fits = [&](int bits) { return codes.shape() == shape_for(bits); };
  const auto found = std::ranges::find_if(widths, fits);
  const int bits = found == widths.end() ? *widths.begin() : *found;
  codes.Expect({"I32"}, shape_for(bits));
  return bits;
}

void RequireWholeWords(const Module& module, const Tensor& codes, int bits) {
  if (module.inputs * bits % 32 == 0) return;
  codes.Refuse(fmt::format("has {} inputs of {} bits, but only whole words are supported.",
                           module.inputs, bits));
}

int ChooseGroupSize(const Module& module, int extent, std::int64_t groups) {
  const std::set<int>& sizes = module.quantization.group_sizes();
  if (groups == 1 || sizes.empty()) return kWholeGroup;
  const auto fits = [&](int size) { return CeilDiv<std::int64_t>(extent, size) == groups; };
  const auto found = std::ranges::find_if(sizes, fits);
  return found == sizes.end() ? *sizes.begin() : *found;
}

HostMatrix ScaledOutline(const Module& module, CodeType code_type, const Tensor& scales) {
  const std::int64_t rows = Extent(scales, 0);
  const Encoding encoding{
      .code_type = code_type,
      .group_inputs = ChooseGroupSize(module, module.inputs, Extent(scales, 1)),
      .group_outputs = rows == module.outputs ? 1 : ChooseGroupSize(module, module.outputs, rows)};
  Shape shape{CeilDiv(module.outputs, encoding.group_outputs),
              CeilDiv(module.inputs, encoding.group_inputs)};
  // Writers may leave out extents of one at the end.
  while (shape.size() > scales.shape().size() && shape.back() == 1) shape.pop_back();
  return Outline(module, encoding, scales.Expect(shape));
}

HostMatrix TransposedOutline(const Module& module, int bits, const Tensor& scales) {
  const int size = ChooseGroupSize(module, module.inputs, Extent(scales, 0));
  return Outline(module, {.code_type = IntegerCodes(bits), .group_inputs = size},
                 scales.Expect({CeilDiv(module.inputs, size), module.outputs}));
}

HostMatrix TransposedBlocksOutline(const Module& module, const Tensor& scales) {
  const Encoding encoding{
      .code_type = CodeType::kE4M3,
      .group_inputs = ChooseGroupSize(module, module.inputs, Extent(scales, 0)),
      .group_outputs = ChooseGroupSize(module, module.outputs, Extent(scales, 1))};
  return Outline(module, encoding,
                 scales.Expect({CeilDiv(module.inputs, encoding.group_inputs),
                                CeilDiv(module.outputs, encoding.group_outputs)}));
}

std::optional<Encoding> Declared(const Module& module, const HostMatrix& outline) {
  const std::optional<Encoding> declared = module.quantization.EncodingOf(module.name);
  return declared && declared->code_type == outline.encoding->code_type ? declared : std::nullopt;
}

std::vector<std::int32_t> ClaimInputOrder(const Module& module, const char* name,
                                          const HostMatrix& outline) {
  if (!module.Has(name) && !Declared(module, outline).value_or(Encoding{}).has_input_order)
    return {};
  const int group_size = outline.encoding->group_inputs;
  const Tensor tensor = module.Claim(name).Expect({module.inputs});
  const std::vector<std::int64_t> group_of = tensor.ReadIntegers();
  std::vector<int> members(CeilDiv(module.inputs, group_size));
  std::vector<std::int32_t> order(module.inputs);
  for (int input = 0; input < module.inputs; ++input) {
    const std::int64_t group = group_of[input];
    if (group < 0 || group >= Count(members)) {
      tensor.Refuse(fmt::format("puts input {} in group {}, but there are {} groups. {}", input,
                                group, members.size(), kDamageRemedy));
    }
    const std::int64_t position = group * group_size + members[group];
    if (++members[group] > group_size || position >= module.inputs) {
      tensor.Refuse(fmt::format("puts too many inputs in group {}. {}", group, kDamageRemedy));
    }
    order[position] = input;
  }
  if (std::ranges::is_sorted(order)) return {};
  return order;
}

HostMatrix Filled(HostMatrix outline, const Contents& contents) {
  outline.data = contents.codes;
  outline.encoding->scales = contents.scales;
  outline.encoding->zero_points = contents.zero_points.data();
  outline.encoding->input_order = contents.input_order.data();
  return outline;
}

StoredMatrix InPlace(const HostMatrix& outline, const Tensor& codes, const Tensor& scales) {
  return {outline, [=](const MatrixConsumer& consume) {
            consume(Filled(outline, {codes.bytes().data(), scales.bytes().data()}));
            Release({codes, scales});
          }};
}

}  // namespace lockstep
