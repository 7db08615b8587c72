#include "ops/cpu/linear/kernel_table.h"
#include "ops/cpu/linear/neon.h"

namespace lockstep::cpu {

Kernels NeonKernels() { return KernelsOf<Neon, ByteDot<Neon>, ByteDot<Neon>>(); }

}  // namespace lockstep::cpu
