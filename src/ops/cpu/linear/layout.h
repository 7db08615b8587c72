#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/weight.h"

namespace lockstep::cpu {

inline constexpr int kSpan = 512;  // Inputs that are summed from zero before they join the total.
inline constexpr int kBlock = 32;  // Inputs are padded with zeros to a multiple of this.

// What a packed weight is made of. From kFp8 on, groups of inputs have scales. From kInt8 on, the
// values are integers: E2M1 codes count in halves.
enum class Format { kFloat32, kFloat16, kBFloat16, kFp8, kInt8, kInt4, kFp4 };
inline constexpr int kFormats = 7;

// Twice the value of each E2M1 code.
inline constexpr std::int8_t kFp4Values[16] = {0, 1,  2,  3,  4,  6,  8,  12,
                                               0, -1, -2, -3, -4, -6, -8, -12};

// What an instruction set asks of a layout.
struct Tiling {
  int outputs = 16;             // In a tile.
  std::uint32_t int8_flip = 0;  // XORed into four biased 8-bit codes, to make some of them signed.
};

// A packed weight is a run of tiles, each with all inputs of a few outputs, so that a product reads
// memory straight through. A tile is a run of groups:
//
//   [a scale for each output] [a zero point for each output] [a cell for each output] [again] ...
//
// A cell holds as many consecutive inputs as one vector lane takes in an instruction. In a 4-bit
// cell the low halves of the bytes are inputs 0 to 3, and the high halves 4 to 7. Zero points are
// signed, and counted from the middle of the codes' range.
struct Layout {
  Format format = Format::kFloat32;
  Tiling tiling;
  int inputs = 0;     // With the padding.
  int group = kSpan;  // Inputs that share a scale; divides kSpan. The last group may be shorter.
  int run = kBlock;   // Inputs that share a scale in an 8-bit activation; divides `group`.
  ScaleType scale_type = ScaleType::kFloat16;
  float scale_factor = 1;  // Multiplies every scale of kFp8 and kFp4.
  bool has_zero_points = false;
  int scale_bytes = 0;   // Of one group in a tile.
  int header_bytes = 0;  // Those, and the zero points.
  std::ptrdiff_t tile_bytes = 0;
};

Layout LayoutFor(const HostMatrix& source, Quantization quantization, Tiling tiling);

int BitsOf(Format format);
int CellBytesOf(Format format);

}  // namespace lockstep::cpu
