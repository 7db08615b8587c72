#include "ops/cpu/kernels/kernels.h"

#include "ops/math.h"

namespace lockstep::cpu {

double GumbelNoise(std::uint32_t bits) { return math::GumbelNoise(bits); }

void RowKernels::Glu(const Activation& activation, const float* gate, const float* up, int count,
                     float* out) const {
  switch (activation.kind) {
    case Activation::Kind::kSwiGlu:
      return swiglu(gate, up, count, out);
    case Activation::Kind::kGeGlu:
      return geglu(gate, up, count, out);
    case Activation::Kind::kClampedSwiGlu:
      return clamped_swiglu(gate, up, count, activation.alpha, activation.limit, out);
    case Activation::Kind::kSquaredRelu:
      return squared_relu(up, count, out);
  }
}

const VectorKernels& VectorKernelsFor(Isa isa) {
  if (isa == Isa::kScalar) return kScalarVectorKernels;
#if defined(__x86_64__)
  return isa == Isa::kAvx2 ? kAvx2VectorKernels : kAvx512VectorKernels;
#else
  return kNeonVectorKernels;
#endif
}

}  // namespace lockstep::cpu
