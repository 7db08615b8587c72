#pragma once

#include "ops/cpu/kernels/kernels.h"

namespace lockstep::cpu {

// Gated DeltaNet's recipe in the tensor cores' arithmetics. It differs from `portable` only in the
// order of the two sums over key dimensions, which eight lanes of a warp share.
RecurrenceKernels TensorCoreDeltaKernels(RecurrenceKernels portable);

}  // namespace lockstep::cpu
