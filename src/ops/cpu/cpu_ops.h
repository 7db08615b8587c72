#pragma once

#include <memory>

#include "ops/cpu/isa.h"
#include "ops/dtype.h"
#include "ops/ops.h"

namespace lockstep::cpu {

struct VectorKernels;

struct CpuOptions {
  int threads = 1;
  Isa isa = Isa::kScalar;
  // Under kFloat32, matrix products take their input as it is, whatever the weights' format.
  // Otherwise they narrow it to suit the weights: to BF16 for BF16, to 8 bits for integers.
  DType dtype = DType::kBFloat16;
  // Any other is for checking a GPU, and needs a `dtype` of 16 bits.
  Arithmetic arithmetic = Arithmetic::kPortable;
};

// The first call for an instruction set compares it with the scalar one for some milliseconds, and
// throws ConfigError if a bit differs. Any thread may call it.
std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options);

// Without that check, and with `kernels` for everything but matrix products.
std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options, const VectorKernels& kernels);

}  // namespace lockstep::cpu
