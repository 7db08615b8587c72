#pragma once

#include <cstdint>

#include "base/ids.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/weight_format.h"

namespace lockstep::cuda {

using recipe::Format;

// The kernels that multiply a weight. Those from kInt8 on use integer tensor cores; kWide* widen
// integers for the recipe of floats, under --dtype float32.
enum class Method {
  kFloat32,
  kFloat16,
  kBFloat16,
  kFp8,
  kWideInt8,
  kWideInt4,
  kWideFp4,
  kWideHadamard8,
  kInt8,
  kInt4,
  kFp4,
  kInt8InRunsOf16,
  kInt4InRunsOf16,
  kFp4InRunsOf16,
};

// Runs that an integer kernel takes at once, and what precedes the next ones in a narrowed row.
inline constexpr int kStepRuns = 4;
struct alignas(8) RunTerms {
  float scale;
  int sum;  // Of the codes.
};

// A weight on the device. Its codes are a run of tiles, each with all inputs of a few outputs. A
// tile is a run of pieces: 16 bytes for each lane of a warp, which loads it at once.
//
// For floats a lane has one of 32 outputs. For tensor cores, lane 4 g + t has outputs g and g + 8
// of 16, and inputs 4 t to 4 t + 3 of every 16: its share of an `mma`. 8-bit integers are signed.
// Scales and zero points lie apart, as [tile, group, output].
struct WeightView {
  static constexpr int kTileMultiple = 2;  // The most tiles that a warp takes.

  recipe::WeightFormat format;
  Method method{};
  bool narrows = false;  // Whether activations are narrowed to suit the format.
  int outputs = 0;
  int inputs = 0;
  int steps = 0;  // Of step_inputs() each.
  int groups = 0;
  int group_shift = 0;
  const std::uint8_t* codes = nullptr;
  const std::uint8_t* scales = nullptr;
  const std::int8_t* zero_points = nullptr;   // Optional.
  const std::int32_t* input_order = nullptr;  // Optional.

  constexpr bool integers() const { return method >= Method::kInt8; }
  constexpr int tile_outputs() const { return integers() ? 16 : kWarp; }
  constexpr int tiles() const { return RoundUp(CeilDiv(outputs, tile_outputs()), +kTileMultiple); }
  constexpr int step_inputs() const { return integers() ? kStepRuns * format.run : recipe::kBlock; }
  constexpr int spans() const { return CeilDiv(format.inputs, +recipe::kSpan); }
  constexpr std::int64_t tile_bits() const {
    return std::int64_t{steps} * step_inputs() * tile_outputs() * BitsOf(format.format);
  }

  // Of a row of activations as NarrowRows leaves it. For integers each step has the codes of lanes
  // 0 to 3 in turn, then its RunTerms.
  constexpr int narrowed_step_bytes() const {
    return integers() ? step_inputs() + kStepRuns * int{sizeof(RunTerms)} : 4 * step_inputs();
  }
  constexpr std::ptrdiff_t narrowed_bytes() const {
    return std::ptrdiff_t{steps} * narrowed_step_bytes();
  }

  // Where a code starts in `codes`.
  constexpr std::int64_t BitOf(int output, int input) const {
    const int bits = BitsOf(format.format);
    int lane = output % kWarp;
    int tile = output / kWarp;
    int bit = input * bits;  // Among the lane's.
    if (integers()) {
      const int upper = output / 8 % 2;
      lane = output % 8 * 4 + input / 4 % 4;
      tile = output / 16;
      bit =
          input / 16 * 8 * bits + (format.format == Format::kInt4 ? input % 4 * 8 + upper * 4
                                                                  : (upper * 4 + input % 4) * bits);
    }
    return tile * tile_bits() + (std::int64_t{bit / 128} * kWarp + lane) * 128 + bit % 128;
  }

  // Of the scale and the zero point.
  constexpr std::int64_t GroupIndex(int output, int input) const {
    const int shift = integers() ? 4 : 5;
    const std::int64_t group = std::int64_t{output >> shift} * groups + (input >> group_shift);
    return (group << shift) + (output & (tile_outputs() - 1));
  }
};

// A thread takes 32 inputs; blocks in x are rows.
struct EmbedArgs {
  WeightView table;
  const TokenId* tokens;
  int rows;
  View out;
};

extern const Kernel<EmbedArgs> kEmbed;

}  // namespace lockstep::cuda
