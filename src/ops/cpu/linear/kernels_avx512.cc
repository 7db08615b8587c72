#include "ops/cpu/linear/avx512.h"
#include "ops/cpu/linear/kernel_table.h"

namespace lockstep::cpu {

Kernels Avx512Kernels() { return KernelsOf<Avx512, PairDot<Avx512>, WordDot<Avx512>>(); }

}  // namespace lockstep::cpu
