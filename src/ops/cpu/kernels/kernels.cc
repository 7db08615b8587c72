#include "ops/cpu/kernels/kernels.h"

#include "ops/math.h"

namespace lockstep::cpu {

double GumbelNoise(std::uint32_t bits) {
  const double u = (bits + 0.5) * 0x1p-32;
  return -math::Log(-math::Log1p(-u));
}

const Kernels& KernelsFor(Isa isa) {
  if (isa == Isa::kScalar) return kScalarKernels;
#if defined(__x86_64__)
  return isa == Isa::kAvx2 ? kAvx2Kernels : kAvx512Kernels;
#else
  return kNeonKernels;
#endif
}

}  // namespace lockstep::cpu
