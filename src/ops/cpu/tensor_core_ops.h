#pragma once

#include <memory>

#include "ops/cpu/cpu_ops.h"

namespace lockstep::cpu {

// The scalar recipes of `options.arithmetic`, which is that of a tensor core. They define the bits
// that a GPU's kernels must give, and are far too slow to serve with.
std::unique_ptr<Ops> CreateTensorCoreOps(const CpuOptions& options, const VectorKernels& kernels);

}  // namespace lockstep::cpu
