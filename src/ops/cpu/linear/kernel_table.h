#pragma once

#include "ops/cpu/linear/conversions.h"
#include "ops/cpu/linear/float_kernel.h"
#include "ops/cpu/linear/integer_kernel.h"
#include "ops/cpu/linear/kernels.h"

namespace lockstep::cpu {
namespace {

template <typename Cpu>
void StoreSums(const float* sums, const Destination& destination) {
  const Destination to = destination;
  for (int row = 0; row < to.rows; ++row, sums += Cpu::kVectors * Cpu::kLanes) {
    float* out = to.out + row * to.stride;
    const auto finish = [&]<typename T>(T sum, int col) {
      if (to.bias != nullptr) sum += Load<T>(to.bias + col);
      Store(to.accumulate ? Load<T>(out + col) + sum : sum, out + col);
    };
    int col = 0;
    for (; col + Cpu::kLanes <= to.cols; col += Cpu::kLanes) {
      finish(Load<typename Cpu::Floats>(sums + col), col);
    }
#pragma GCC unroll 1
    for (; col < to.cols; ++col) finish(sums[col], col);
  }
}

template <typename Cpu, Format kFormat, bool kPairs = false>
void UseFloats(Kernels& kernels) {
  constexpr int kIndex = static_cast<int>(kFormat);
  kernels.narrowing[kIndex] = KernelOf<FloatMethod<Cpu, kFormat, kPairs>>();
  if constexpr (!kPairs) {
    kernels.exact[kIndex] = kernels.narrowing[kIndex];
    kernels.exact[kIndex].prepare = PrepareFloats<Activations::kFloat32>;
  }
}

// `ShortDot` serves the formats whose sums fit in 16 bits.
template <typename Cpu, typename LongDot, typename ShortDot>
void UseIntegers(Kernels& kernels) {
  Kernel* const table = kernels.narrowing;
  table[static_cast<int>(Format::kInt8)] = KernelOf<IntegerMethod<Cpu, Format::kInt8, LongDot>>();
  table[static_cast<int>(Format::kInt4)] = KernelOf<IntegerMethod<Cpu, Format::kInt4, ShortDot>>();
  table[static_cast<int>(Format::kFp4)] = KernelOf<IntegerMethod<Cpu, Format::kFp4, ShortDot>>();
  table[static_cast<int>(Format::kHadamard8)] =
      KernelOf<IntegerMethod<Cpu, Format::kHadamard8, ShortDot>>();
  kernels.unpacked = KernelOf<IntegerMethod<Cpu, Format::kInt8, ShortDot>>();
  kernels.unpack = Unpack<Cpu, ShortDot>;
  kernels.tiling.int8_flip = LongDot::kFlip;
}

// A whole set. An extension of an instruction set replaces parts of it.
template <typename Cpu, typename LongDot, typename ShortDot>
Kernels KernelsOf() {
  static_assert(Cpu::kVectors * Cpu::kLanes <= kMaxTileOutputs);
  Kernels kernels{.tiling = {.outputs = Cpu::kVectors * Cpu::kLanes},
                  .expand = Expand<Cpu>,
                  .store = StoreSums<Cpu>};
  UseFloats<Cpu, Format::kFloat32>(kernels);
  UseFloats<Cpu, Format::kFloat16>(kernels);
  UseFloats<Cpu, Format::kBFloat16>(kernels);
  UseFloats<Cpu, Format::kFp8>(kernels);
  UseIntegers<Cpu, LongDot, ShortDot>(kernels);
  for (int format = static_cast<int>(Format::kInt8); format < kFormats; ++format) {
    kernels.exact[format] = kernels.exact[static_cast<int>(Format::kFloat32)];
  }
  return kernels;
}

}  // namespace
}  // namespace lockstep::cpu
