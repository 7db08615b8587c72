#include "ops/cpu/self_check.h"

#include "base/error.h"
#include "ops/trial.h"

namespace lockstep::cpu {
namespace {

void TryEverything(Trial& trial) {
  using enum DType;
  trial.RowOperations();
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16}) {
    trial.Products(dtype, Quantization::kNone, NameOf(dtype));
  }
  trial.Products(kBFloat16, Quantization::kInt8, "int8");
  trial.Products(kBFloat16, Quantization::kInt4, "int4");
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16, kFloat8E4M3, kFloat8E5M2}) {
    trial.Attention(dtype);
  }
  trial.DeltaNet();
  trial.Mixture();
  trial.Sampling();
}

}  // namespace

void RequireSameBits(Ops& tested, Ops& scalar) {
  if (const auto operation = FirstDifference(tested, scalar, TryEverything)) {
    throw ConfigError(
        "The kernels of {} failed their self-check: {} differs from the scalar recipe. Set "
        "LOCKSTEP_ISA to a plainer instruction set (avx2 or scalar), and report this with the "
        "model of the CPU.",
        tested.Description(), *operation);
  }
}

}  // namespace lockstep::cpu
