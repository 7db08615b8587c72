#pragma once

#include "ops/arithmetic.h"
#include "ops/cuda/launcher.h"

namespace lockstep::cuda {

// The arithmetic whose recipe gives all that the GPU's tensor cores compute from a thousand
// sums. They are in float16 and in bfloat16, since a cache's factors need not have the model's
// type. The card's name plays no part. Throws ConfigError if no recipe fits.
Arithmetic ProbeArithmetic(Launcher& launcher);

}  // namespace lockstep::cuda
