#pragma once

#include "ops/cpu/linear/kernels.h"

// The AVX-512 kernels, compiled against an emulation of their intrinsics that runs on AVX2.
namespace lockstep::cpu {

Kernels EmulatedAvx512Kernels();
Kernels EmulatedAvx512VnniKernels();
Kernels EmulatedAvx512Bf16Kernels();

}  // namespace lockstep::cpu
