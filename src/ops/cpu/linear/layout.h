#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/weight.h"
#include "ops/weight_format.h"

namespace lockstep::cpu {

using recipe::BitsOf;
using recipe::Format;
using recipe::kBlock;
using recipe::kFormats;
using recipe::kFp4Values;
using recipe::kSpan;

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
struct Layout : recipe::WeightFormat {
  Tiling tiling;
  int scale_bytes = 0;   // Of one group in a tile.
  int header_bytes = 0;  // Those, and the zero points.
  std::ptrdiff_t tile_bytes = 0;
};

Layout LayoutFor(const HostMatrix& source, Quantization quantization, Tiling tiling);

// What a tile of integers becomes for activations that stay float32: plain float32.
Layout Expanded(const Layout& layout);

// What a tile of 4-bit codes becomes for a long batch: a byte for each code, and float32 scales
// that include the factor.
Layout Unpacked(const Layout& layout);

int CellBytesOf(Format format);

}  // namespace lockstep::cpu
