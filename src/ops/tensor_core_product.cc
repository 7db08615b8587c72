// TensorCoreDot for eight columns at once. A block whose exponent is moderate needs only float32
// and int32. Any other, which is rare, is left to TensorCoreDot itself.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/check.h"
#include "ops/tensor_core.h"

namespace lockstep::recipe {
namespace {

constexpr int kPanelColumns = 8;
constexpr int kPanelRows = 32;
constexpr int kPanelDepth = 128;  // A multiple of every core's block.

using PanelFloats = float __attribute__((vector_size(4 * kPanelColumns)));
using PanelInts = std::int32_t __attribute__((vector_size(4 * kPanelColumns)));
using PanelShorts = std::uint16_t __attribute__((vector_size(2 * kPanelColumns)));
using PanelDoubles = double __attribute__((vector_size(8 * kPanelColumns)));
using PanelLongs = std::int64_t __attribute__((vector_size(8 * kPanelColumns)));

// Between these exponents no product overflows a float32, one that underflows is truncated to zero
// anyway, and no sum is denormal.
constexpr int kLeastModerate = -90;
constexpr int kMostModerate = 100;
// With these for exponents, a zero has no say, and no block with an infinity or a NaN is moderate.
constexpr int kExponentOfZero = -1000;
constexpr int kExponentOfNonFinite = 2000;

struct SplitFactors {
  PanelFloats values;
  PanelInts exponents;
};

[[gnu::always_inline]] inline void SplitEight(DType dtype, const PanelShorts& narrow,
                                              SplitFactors& out) {
  const auto bits = __builtin_convertvector(narrow, PanelInts);
  const int fraction_bits = dtype == DType::kFloat16 ? 10 : 7;
  const int top_field = 0x7FFF >> fraction_bits;
  const PanelInts magnitude = bits & 0x7FFF;
  const PanelInts field = magnitude >> fraction_bits;
  const PanelInts stored = field > 1 ? field : 1;
  const PanelInts exponents = stored - top_field / 2;
  if (dtype == DType::kFloat16) {
    const PanelInts significand = magnitude - ((stored - 1) << fraction_bits);
    const PanelInts unit = (exponents + (127 - fraction_bits)) << 23 | (bits >> 15) << 31;
    out.values =
        __builtin_convertvector(significand, PanelFloats) * __builtin_bit_cast(PanelFloats, unit);
  } else {
    out.values = __builtin_bit_cast(PanelFloats, bits << 16);
  }
  out.exponents = magnitude == 0 ? kExponentOfZero : exponents;
  out.exponents = field == top_field ? kExponentOfNonFinite : out.exponents;
}

// Adds one block of a row `a`, whose numbers lie along the lanes, times a panel `b`, whose columns
// do. Returns false, and changes nothing, unless the block is moderate in all columns.
template <int kBlock>
[[gnu::always_inline]] inline bool AddModerateBlock(int fraction_bits, const SplitFactors* a,
                                                    const SplitFactors* b, PanelFloats& sums) {
  const PanelInts magnitude = __builtin_bit_cast(PanelInts, sums) & 0x7FFFFFFF;
  PanelInts exponent = magnitude == 0 ? kExponentOfZero : (magnitude >> 23) - 127;
#pragma GCC unroll 16
  for (int k = 0; k < kBlock; ++k) {
    const PanelInts own = b[k].exponents + a[k / kPanelColumns].exponents[k % kPanelColumns];
    exponent = own > exponent ? own : exponent;
  }
  exponent = exponent < kExponentOfZero / 2 ? 0 : exponent;  // All terms are zero.
  const PanelInts outside = (exponent - kLeastModerate) | (kMostModerate - exponent);
  std::uint64_t pairs[kPanelColumns / 2];
  std::memcpy(pairs, &outside, sizeof(pairs));
  if (((pairs[0] | pairs[1] | pairs[2] | pairs[3]) & 0x8000000080000000) != 0) return false;

  // Converting to an integer truncates. An int32 holds the sum of half a block.
  const auto per_unit = __builtin_bit_cast(PanelFloats, (127 + fraction_bits - exponent) << 23);
  PanelInts halves[2] = {__builtin_convertvector(sums * per_unit, PanelInts), {}};
#pragma GCC unroll 16
  for (int k = 0; k < kBlock; ++k) {
    const PanelFloats product = b[k].values * a[k / kPanelColumns].values[k % kPanelColumns];
    halves[k / 8] += __builtin_convertvector(product * per_unit, PanelInts);
  }
  PanelDoubles units = __builtin_convertvector(halves[0], PanelDoubles);
  if constexpr (kBlock > 8) units += __builtin_convertvector(halves[1], PanelDoubles);
  const PanelLongs truncated = __builtin_bit_cast(PanelLongs, units) & -(std::int64_t{1} << 29);
  sums = __builtin_convertvector(__builtin_bit_cast(PanelDoubles, truncated), PanelFloats) *
         __builtin_bit_cast(PanelFloats, (127 - fraction_bits + exponent) << 23);
  return true;
}

// A part of a product, with at most kPanelRows in `a` and at most kPanelDepth.
struct ProductSlab {
  const TensorCore& core;
  DType dtype;
  FactorRows a;
  FactorRows b;
  int depth;
  float* c;
  std::ptrdiff_t c_stride;
};

// Zeros fill the last block and the last panel.
template <int kBlock>
[[gnu::always_inline]] inline void AddSlabInBlocks(const ProductSlab& slab) {
  const auto [core, dtype, a, b, depth, c, c_stride] = slab;
  const int padded = (depth + kBlock - 1) / kBlock * kBlock;
  SplitFactors rows[kPanelRows][kPanelDepth / kPanelColumns];
  for (int i = 0; i < a.rows; ++i) {
    for (int k = 0; k < padded; k += kPanelColumns) {
      const std::uint16_t* const row = a.data + i * a.stride;
      PanelShorts narrow{};
      if (k + kPanelColumns <= depth) {
        std::memcpy(&narrow, row + k, sizeof(narrow));
      } else {
        for (int j = k; j < depth; ++j) narrow[j - k] = row[j];
      }
      SplitEight(dtype, narrow, rows[i][k / kPanelColumns]);
    }
  }

  for (int first = 0; first < b.rows; first += kPanelColumns) {
    const int columns = std::min(kPanelColumns, b.rows - first);
    const std::uint16_t* const panel_data = b.data + first * b.stride;
    PanelShorts transposed[kPanelDepth];
    std::fill_n(transposed, padded, PanelShorts{});
    PanelFloats sums[kPanelRows];
    std::fill_n(sums, a.rows, PanelFloats{});
    for (int j = 0; j < columns; ++j) {
      for (int k = 0; k < depth; ++k) transposed[k][j] = panel_data[j * b.stride + k];
      for (int i = 0; i < a.rows; ++i) sums[i][j] = c[i * c_stride + first + j];
    }

    for (int k = 0; k < depth; k += kBlock) {
      SplitFactors panel[kBlock];
      for (int i = 0; i < kBlock; ++i) SplitEight(dtype, transposed[k + i], panel[i]);
      for (int i = 0; i < a.rows; ++i) {
        if (AddModerateBlock<kBlock>(core.fraction_bits, &rows[i][k / kPanelColumns], panel,
                                     sums[i])) {
          continue;
        }
        const std::size_t count = std::min(kBlock, depth - k);
        for (int j = 0; j < columns; ++j) {
          sums[i][j] = TensorCoreDot(core, dtype, {a.data + i * a.stride + k, count},
                                     {panel_data + j * b.stride + k, count}, sums[i][j]);
        }
      }
    }
    for (int i = 0; i < a.rows; ++i) {
      for (int j = 0; j < columns; ++j) c[i * c_stride + first + j] = sums[i][j];
    }
  }
}

[[gnu::always_inline]] inline void AddSlabHere(const ProductSlab& slab) {
  if (slab.core.block == kAmpere.block) {
    AddSlabInBlocks<kAmpere.block>(slab);
  } else {
    AddSlabInBlocks<kHopper.block>(slab);
  }
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void AddSlabWithAvx2(const ProductSlab& slab) { AddSlabHere(slab); }
#endif

void AddSlab(const ProductSlab& slab) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return AddSlabWithAvx2(slab);
#endif
  AddSlabHere(slab);
}

}  // namespace

void TensorCoreProduct(const TensorCore& core, DType dtype, FactorRows a, FactorRows b, int depth,
                       float* c, std::ptrdiff_t c_stride) {
  CHECK(SizeOf(dtype) == 2, "a tensor core was given {}", NameOf(dtype));
  for (int row = 0; row < a.rows; row += kPanelRows) {
    for (int k = 0; k < depth; k += kPanelDepth) {
      AddSlab({.core = core,
               .dtype = dtype,
               .a = {a.data + row * a.stride + k, std::min(kPanelRows, a.rows - row), a.stride},
               .b = {b.data + k, b.rows, b.stride},
               .depth = std::min(kPanelDepth, depth - k),
               .c = c + row * c_stride,
               .c_stride = c_stride});
    }
  }
}

}  // namespace lockstep::recipe
