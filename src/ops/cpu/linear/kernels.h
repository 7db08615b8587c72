#pragma once

#include <cstddef>

#include "ops/cpu/linear/layout.h"

// What an instruction set provides. Plain data only: the linker may hand everybody the copy of an
// inline function that was compiled for AVX-512.
namespace lockstep::cpu {

inline constexpr int kMaxPanelRows = 8;
inline constexpr int kMaxTileOutputs = 32;
inline constexpr int kMaxPassTiles = 4;
inline constexpr int kFullPace = 1024;

using TileSums = float[kMaxPanelRows * kMaxTileOutputs];  // [rows, outputs of a tile].

// One call of a kernel multiplies a few tiles by one panel, which is some rows of activations,
// prepared, and interleaved. The kernel reads the tiles side by side, since a core draws more from
// memory in several streams.
struct Sweep {
  const Layout* layout;
  const std::byte* tile;  // The first.
  int tiles;
  std::ptrdiff_t stride;  // From one tile to the next.
  const std::byte* panel;
  // On the way, the kernel prefetches a stream for each tile, `ahead_stride` apart: `pace` bytes
  // for every kFullPace that it reads.
  const std::byte* ahead;
  std::ptrdiff_t ahead_stride;
  std::ptrdiff_t pace;
  TileSums* sums;  // The result, for each tile.
};

struct Kernel {
  int max_rows;     // Of a panel.
  int run_bytes;    // What `prepare` makes of Layout::run activations.
  int piece_bytes;  // A panel takes this much of each row in turn.
  // Narrows one padded row, and writes its pieces `stride` bytes apart.
  void (*prepare)(const float* x, const Layout& layout, std::byte* out, std::ptrdiff_t stride);
  void (*multiply[kMaxPanelRows])(const Sweep& sweep);  // For 1, 2, ... rows.
};

// Where a sweep's sums go.
struct Destination {
  float* out;
  std::ptrdiff_t stride;
  int rows;
  int cols;
  const float* bias;  // Optional.
  bool accumulate;
};

struct Kernels {
  Tiling tiling;
  // By format. Those in `exact` take activations as they are; for integers that is the float32
  // kernel, on a tile that has been through `expand`.
  Kernel narrowing[kFormats];
  Kernel exact[kFormats];
  Kernel unpacked;  // For a 4-bit tile that has been through `unpack`.
  // Each writes a tile in the layout of that name.
  void (*expand)(const Layout& layout, const std::byte* tile, std::byte* out);
  void (*unpack)(const Layout& layout, const Layout& unpacked, const std::byte* tile,
                 std::byte* out);
  void (*store)(const float* sums, const Destination& destination);
};

// Each exists on its own architecture, and may be called only if the CPU has the instructions.
Kernels Avx2Kernels();
Kernels Avx512Kernels();
Kernels Avx512VnniKernels();
Kernels Avx512Bf16Kernels();
Kernels NeonKernels();
Kernels NeonDotKernels();

}  // namespace lockstep::cpu
