#include <algorithm>
#include <optional>
#include <vector>

#include <fmt/core.h>

#include "base/ids.h"
#include "checkpoint/formats/parts.h"
#include "checkpoint/formats/transpose.h"

namespace lockstep {
namespace {

// `qzeros` is [groups, outputs / fields of a word].
std::vector<std::uint8_t> UnpackGptqZeroPoints(const Tensor& qzeros, int outputs, int bits,
                                               bool v1) {
  // Version 1 subtracts `ones` from each word of version 2, so a zero point of 0 borrows from the
  // next field.
  const std::uint32_t ones = bits == 4 ? 0x11111111 : 0x01010101;
  const int fields = 32 / bits;
  const std::size_t groups = qzeros.shape()[0];
  const std::size_t words = qzeros.shape()[1];
  std::vector<std::uint8_t> zero_points(outputs * groups);
  for (std::size_t group = 0; group < groups; ++group) {
    for (int output = 0; output < outputs; ++output) {
      const std::uint32_t word = WordAt(qzeros, group * words + output / fields) + (v1 ? ones : 0);
      zero_points[output * groups + group] = FieldOf(word, output % fields, bits);
    }
  }
  return zero_points;
}

}  // namespace

StoredMatrix ClaimGptq(const Module& module) {
  const Tensor qweight = module.Claim("qweight");
  const Tensor scales = module.Claim("scales");
  const int bits = ChooseBits(module, qweight, [&](int width) {
    return Shape{CeilDiv(module.inputs * width, 32), module.outputs};
  });
  RequireWholeWords(module, qweight, bits);
  HostMatrix outline = TransposedOutline(module, bits, scales);
  const std::int64_t groups = scales.shape()[0];
  const Tensor qzeros =
      module.Claim("qzeros").Expect({"I32"}, {groups, CeilDiv(module.outputs * bits, 32)});
  const auto order = ClaimInputOrder(module, "g_idx", outline);
  const bool v1 = module.quantization.gptq_v1();
  const std::optional<Encoding> declared = Declared(module, outline);
  const bool symmetric = declared && !declared->has_zero_points;
  outline.encoding->has_zero_points = !symmetric;
  outline.encoding->has_input_order = !order.empty();

  return {outline, [=](const MatrixConsumer& consume) {
            const auto zero_points = UnpackGptqZeroPoints(qzeros, outline.outputs, bits, v1);
            const int middle = 1 << (bits - 1);
            if (symmetric && std::ranges::count(zero_points, middle) != std::ssize(zero_points)) {
              qzeros.Refuse(fmt::format(
                  "has zero points other than {}. Check \"sym\" and \"checkpoint_format\" in "
                  "config.json.",
                  middle));
            }
            const auto codes = Transpose<4>(qweight.bytes(), qweight.shape()[0]);
            const auto by_output = Transpose(scales.bytes(), groups, SizeOf(scales.FloatType()));
            Release({qweight, qzeros, scales});
            consume(Filled(outline, {codes.get(), by_output.get(), zero_points, order}));
          }};
}

}  // namespace lockstep
