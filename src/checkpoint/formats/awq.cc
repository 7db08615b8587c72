#include <array>
#include <memory>
#include <vector>

#include "checkpoint/formats/parts.h"
#include "checkpoint/formats/transpose.h"

namespace lockstep {
namespace {

// A word holds eight neighbouring outputs, each in this field.
constexpr std::array kFieldOfOutput{0, 4, 1, 5, 2, 6, 3, 7};

// One of the three rounds that transpose eight words of eight fields: it exchanges blocks of kStep
// by kStep fields across the diagonal.
template <int kStep, std::uint32_t kLowFields>
void SwapBlocks(std::array<std::uint32_t, 8>& words) {
#pragma GCC unroll 8
  for (int i = 0; i < 8; ++i) {
    if ((i & kStep) != 0) continue;
    const std::uint32_t difference = (words[i] >> 4 * kStep ^ words[i + kStep]) & kLowFields;
    words[i] ^= difference << 4 * kStep;
    words[i + kStep] ^= difference;
  }
}

// From [inputs, outputs / 8] to [outputs, inputs / 8].
std::unique_ptr<std::byte[]> Repack(const Tensor& qweight) {
  const std::size_t bands = qweight.shape()[0] / 8;
  const std::size_t columns = qweight.shape()[1];
  const std::size_t count = bands * columns * 8;
  const auto along_inputs = std::make_unique_for_overwrite<std::uint32_t[]>(count);
  for (std::size_t band = 0; band < bands; ++band) {
    for (std::size_t column = 0; column < columns; ++column) {
      std::array<std::uint32_t, 8> words{};
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) words[i] = WordAt(qweight, (band * 8 + i) * columns + column);
      SwapBlocks<1, 0x0F0F0F0F>(words);
      SwapBlocks<2, 0x00FF00FF>(words);
      SwapBlocks<4, 0x0000FFFF>(words);
      std::uint32_t* out = &along_inputs[(band * columns + column) * 8];
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) out[i] = words[kFieldOfOutput[i]];
    }
  }
  return Transpose<4>(std::as_bytes(std::span(along_inputs.get(), count)), bands);
}

// `qzeros` is [groups, outputs / 8].
std::vector<std::uint8_t> UnpackAwqZeroPoints(const Tensor& qzeros) {
  const std::size_t groups = qzeros.shape()[0];
  const std::size_t outputs = qzeros.shape()[1] * 8;
  std::vector<std::uint8_t> zero_points(outputs * groups);
  for (std::size_t group = 0; group < groups; ++group) {
    for (std::size_t output = 0; output < outputs; ++output) {
      const std::uint32_t word = WordAt(qzeros, (group * outputs + output) / 8);
      zero_points[output * groups + group] = FieldOf(word, kFieldOfOutput[output % 8], 4);
    }
  }
  return zero_points;
}

}  // namespace

StoredMatrix ClaimAwq(const Module& module) {
  const Tensor qweight = module.Claim("qweight");
  if (module.outputs % 8 != 0) qweight.Refuse("cannot hold outputs that do not fill whole words.");
  RequireWholeWords(module, qweight, 4);
  const int words = module.outputs / 8;
  qweight.Expect({"I32"}, {module.inputs, words});
  const Tensor scales = module.Claim("scales");
  HostMatrix outline = TransposedOutline(module, 4, scales);
  outline.encoding->has_zero_points = true;
  const std::int64_t groups = scales.shape()[0];
  const Tensor qzeros = module.Claim("qzeros").Expect({"I32"}, {groups, words});
  // Writers that also pack for GPTQ may store this, though AWQ's inputs are always in order.
  if (module.Has("g_idx") && !ClaimInputOrder(module, "g_idx", outline).empty()) {
    module.Claim("g_idx").Refuse("reorders the inputs, which AWQ cannot. See docs/formats.md.");
  }

  return {outline, [=](const MatrixConsumer& consume) {
            const auto codes = Repack(qweight);
            const auto by_output = Transpose(scales.bytes(), groups, SizeOf(scales.FloatType()));
            const std::vector<std::uint8_t> zero_points = UnpackAwqZeroPoints(qzeros);
            Release({qweight, qzeros, scales});
            consume(Filled(outline, {codes.get(), by_output.get(), zero_points}));
          }};
}

}  // namespace lockstep
