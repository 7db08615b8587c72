#include "ops/cuda/probe.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <random>
#include <span>

#include "base/error.h"
#include "base/float_mode.h"
#include "base/ids.h"
#include "ops/cuda/kernels/probe.h"
#include "ops/tensor_core.h"

namespace lockstep::cuda {
namespace {

// The first two kinds tell the recipes apart. The third is what a masked key is to attention, whose
// bits would depend on their neighbours if a zero product had a say in a block's exponent.
enum class ProbeKind { kAlike, kSpread, kZeroTimesHuge, kDenormal };
constexpr int kProbeKinds = 4;

using ProbeTiles = std::array<ProbeTile, kProbeKinds>;

ProbeTile MakeProbeTile(ProbeKind kind, DType dtype) {
  std::mt19937 random(ToIndex(kind));
  const int spread = kind == ProbeKind::kSpread ? 6 : 1;
  const auto number = [&] {
    const float fraction = std::ldexp(static_cast<float>(static_cast<std::int32_t>(random())), -31);
    return std::ldexp(fraction, static_cast<int>(random() % (2 * spread + 1)) - spread);
  };
  const bool half = dtype == DType::kFloat16;
  const auto narrow = half ? FloatToFloat16 : FloatToBFloat16;
  const std::uint16_t largest = half ? 0x7BFF : 0x7F7F;
  const std::uint16_t sign_and_fraction = half ? 0x83FF : 0x807F;

  // Zero times the largest number has the exponent 1, so the other terms must lie well below that.
  const float scale = kind == ProbeKind::kZeroTimesHuge ? 0x1p-8F : 0x1p10F;

  ProbeTile tile{};
  for (int k = 0; k < ProbeTile::kDepth; ++k) {
    const bool masked = kind == ProbeKind::kZeroTimesHuge && k % 4 == 3;
    for (auto& row : tile.a) {
      row[k] = masked ? 0 : narrow(number());
      if (kind == ProbeKind::kDenormal) row[k] &= sign_and_fraction;
    }
    for (auto& column : tile.b) column[k] = masked ? largest : narrow(number() * scale);
  }
  if (kind == ProbeKind::kDenormal) return tile;
  for (auto& row : tile.sums) {
    for (float& sum : row) sum = number() * scale;
  }
  return tile;
}

int CountMisses(const recipe::TensorCore& core, DType dtype, const ProbeTiles& given,
                const ProbeTiles& computed) {
  const StandardFloatMode float_mode;
  int misses = 0;
  for (int i = 0; i < kProbeKinds; ++i) {
    for (int m = 0; m < ProbeTile::kRows; ++m) {
      for (int n = 0; n < ProbeTile::kCols; ++n) {
        const float expected =
            recipe::TensorCoreDot(core, dtype, given[i].a[m], given[i].b[n], given[i].sums[m][n]);
        misses += std::bit_cast<std::uint32_t>(expected) !=
                  std::bit_cast<std::uint32_t>(computed[i].sums[m][n]);
      }
    }
  }
  return misses;
}

ProbeTiles ComputeOnCard(Launcher& launcher, DType dtype, const ProbeTiles& given) {
  const DeviceMemory memory = launcher.Allocate(sizeof given);
  launcher.Upload(std::as_bytes(std::span(given)), memory.get());
  launcher.Add(kProbeTensorCores, {{kProbeKinds}, {kWarp}},
               ProbeArgs{reinterpret_cast<ProbeTile*>(memory.get()), dtype});
  ProbeTiles computed;
  launcher.Download(memory.get(), std::as_writable_bytes(std::span(computed)));
  return computed;
}

}  // namespace

Arithmetic ProbeArithmetic(Launcher& launcher) {
  constexpr std::array kTypes{DType::kFloat16, DType::kBFloat16};
  int ampere = 0;
  int hopper = 0;
  for (const DType dtype : kTypes) {
    ProbeTiles given;
    for (int i = 0; i < kProbeKinds; ++i)
      given[i] = MakeProbeTile(static_cast<ProbeKind>(i), dtype);
    const ProbeTiles computed = ComputeOnCard(launcher, dtype, given);
    ampere += CountMisses(recipe::kAmpere, dtype, given, computed);
    hopper += CountMisses(recipe::kHopper, dtype, given, computed);
  }
  if (ampere == 0) return Arithmetic::kAmpere;
  if (hopper == 0) return Arithmetic::kHopper;
  throw ConfigError(
      "The tensor cores of {} fit no known arithmetic: of {} sums, {} differ from ampere's "
      "and {} from hopper's. Use --numerics portable, and report this with the card's name.",
      launcher.gpu().description(),
      Count(kTypes) * kProbeKinds * ProbeTile::kRows * ProbeTile::kCols, ampere, hopper);
}

}  // namespace lockstep::cuda
