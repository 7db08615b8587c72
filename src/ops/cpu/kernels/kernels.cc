#include "ops/cpu/kernels/kernels.h"

#include "ops/math.h"

namespace lockstep::cpu {

double GumbelNoise(std::uint32_t bits) { return math::GumbelNoise(bits); }

const VectorKernels& VectorKernelsFor(Isa isa) {
  if (isa == Isa::kScalar) return kScalarVectorKernels;
#if defined(__x86_64__)
  return isa == Isa::kAvx2 ? kAvx2VectorKernels : kAvx512VectorKernels;
#else
  return kNeonVectorKernels;
#endif
}

}  // namespace lockstep::cpu
