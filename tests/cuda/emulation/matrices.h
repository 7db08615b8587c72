#pragma once

#include <cstdint>
#include <span>

#include "ops/dtype.h"

// The instructions in which a warp's lanes hold a matrix together. Each is one meeting of the warp.
namespace lockstep::emulation {

// mma.m16n8k16 on signed bytes, or with two slices mma.m16n8k32.
void MultiplyBytes(int line, int slices, const std::uint32_t* a, const std::uint32_t* b, int* c);

// mma.m16n8k16 on float16s or bfloat16s, in the arithmetic of the machine's cards.
void MultiplyFloats(int line, DType dtype, const std::uint32_t* a, const std::uint32_t* b,
                    float* c);

// ldmatrix. A lane reads its row before it meets the others, so this is no barrier.
void LoadMatrices(int line, const void* row, bool transposed, std::span<std::uint32_t> out);

}  // namespace lockstep::emulation
