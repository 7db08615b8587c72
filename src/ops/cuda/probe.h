#pragma once

#include "ops/arithmetic.h"
#include "ops/cuda/launcher.h"
#include "ops/dtype.h"

namespace lockstep::cuda {

// The arithmetic whose recipe gives all that the GPU's tensor cores compute from some hundreds of
// sums in `dtype`, which has 16 bits. The card's name plays no part. Throws ConfigError if there is
// none.
Arithmetic ProbeArithmetic(Launcher& launcher, DType dtype);

}  // namespace lockstep::cuda
