// The integer formats of compressed-tensors: pack-quantized and int-quantized.

#include <algorithm>
#include <cstring>
#include <optional>
#include <vector>

#include <fmt/format.h>

#include "base/ids.h"
#include "checkpoint/formats/parts.h"

namespace lockstep {
namespace {

// `packed` is [outputs / fields of a word, groups].
std::vector<std::uint8_t> UnpackZeroPoints(const Tensor& packed, int outputs, int bits) {
  const int fields = 32 / bits;
  const std::size_t groups = packed.shape()[1];
  std::vector<std::uint8_t> zero_points(outputs * groups);
  for (int output = 0; output < outputs; ++output) {
    for (std::size_t group = 0; group < groups; ++group) {
      const std::uint32_t word = WordAt(packed, output / fields * groups + group);
      zero_points[output * groups + group] = FieldOf(word, output % fields, bits);
    }
  }
  packed.Release();
  return zero_points;
}

// Adds 128 to bytes in two's complement, eight at a time. The result is padded to match.
std::vector<std::uint8_t> ToUnsigned(const Tensor& tensor) {
  const std::span<const std::byte> bytes = tensor.bytes();
  std::vector<std::uint8_t> codes(RoundUp(bytes.size(), sizeof(std::uint64_t)));
  std::ranges::copy(bytes, std::as_writable_bytes(std::span(codes)).begin());
  for (std::uint8_t *at = codes.data(), *end = at + codes.size(); at != end; at += 8) {
    std::uint64_t eight = 0;
    std::memcpy(&eight, at, sizeof eight);
    eight ^= 0x8080808080808080;
    std::memcpy(at, &eight, sizeof eight);
  }
  tensor.Release();
  return codes;
}

bool IsAsymmetric(const Module& module, const HostMatrix& outline) {
  return module.Has("weight_zero_point") ||
         Declared(module, outline).value_or(Encoding{}).has_zero_points;
}

void CheckStatedShape(const Module& module) {
  if (!module.Has("weight_shape")) return;
  const Tensor tensor = module.Claim("weight_shape").Expect({2});
  if (const Shape stated = tensor.ReadIntegers(); stated != Shape{module.outputs, module.inputs}) {
    tensor.Refuse(fmt::format("holds [{}], but config.json implies [{}, {}]. {}",
                              fmt::join(stated, ", "), module.outputs, module.inputs,
                              kMismatchRemedy));
  }
}

}  // namespace

StoredMatrix ClaimPackedIntegers(const Module& module) {
  const Tensor packed = module.Claim("weight_packed");
  const Tensor scales = module.Claim("weight_scale");
  const int bits = ChooseBits(module, packed, [&](int width) {
    return Shape{module.outputs, CeilDiv(module.inputs * width, 32)};
  });
  RequireWholeWords(module, packed, bits);
  CheckStatedShape(module);
  HostMatrix outline = ScaledOutline(module, IntegerCodes(bits), scales);
  std::optional<Tensor> zeros;
  if (IsAsymmetric(module, outline)) {
    const auto groups = static_cast<std::int64_t>(ScaleColumns(outline));
    scales.Expect({module.outputs, groups});
    zeros = module.Claim("weight_zero_point")
                .Expect({"I32"}, {CeilDiv(module.outputs * bits, 32), groups});
  }
  const auto order = ClaimInputOrder(module, "weight_g_idx", outline);
  outline.encoding->has_zero_points = zeros.has_value();
  outline.encoding->has_input_order = !order.empty();

  return {outline, [=](const MatrixConsumer& consume) {
            std::vector<std::uint8_t> zero_points;
            if (zeros) zero_points = UnpackZeroPoints(*zeros, outline.outputs, bits);
            consume(Filled(outline,
                           {packed.bytes().data(), scales.bytes().data(), zero_points, order}));
            Release({packed, scales});
          }};
}

StoredMatrix ClaimInt8(const Module& module) {
  const Tensor weight = module.Claim("weight").Expect({module.outputs, module.inputs});
  const Tensor scales = module.Claim("weight_scale");
  HostMatrix outline = ScaledOutline(module, CodeType::kInt8, scales);
  std::optional<Tensor> zeros;
  if (IsAsymmetric(module, outline)) {
    zeros = module.Claim("weight_zero_point").Expect({"I8"}, scales.shape());
  }
  outline.encoding->has_zero_points = zeros.has_value();

  return {outline, [=](const MatrixConsumer& consume) {
            const std::vector<std::uint8_t> codes = ToUnsigned(weight);
            std::vector<std::uint8_t> zero_points;
            if (zeros) zero_points = ToUnsigned(*zeros);
            consume(Filled(outline, {std::as_bytes(std::span(codes)).data(), scales.bytes().data(),
                                     zero_points}));
            scales.Release();
          }};
}

}  // namespace lockstep
