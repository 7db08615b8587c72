#include "ops/cpu/cpu_ops.h"

#include <mutex>
#include <set>
#include <utility>

#include "ops/cpu/portable_ops.h"
#include "ops/cpu/self_check.h"
#include "ops/cpu/tensor_core_ops.h"

namespace lockstep::cpu {
namespace {

// The promise must hold on hardware that no test has run on, and under any compiler.
void CheckOnce(Isa isa, DType dtype) {
  static std::mutex mutex;
  static std::set<std::pair<Isa, DType>> passed;
  const std::lock_guard lock(mutex);
  if (isa == Isa::kScalar || passed.contains({isa, dtype})) return;
  PortableOps tested({.isa = isa, .dtype = dtype}, VectorKernelsFor(isa));
  PortableOps scalar({.dtype = dtype}, kScalarVectorKernels);
  RequireSameBits(tested, scalar);
  passed.emplace(isa, dtype);
}

}  // namespace

std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options) {
  CheckOnce(options.isa, options.dtype);
  return CreateCpuOps(options, VectorKernelsFor(options.isa));
}

std::unique_ptr<Ops> CreateCpuOps(const CpuOptions& options, const VectorKernels& kernels) {
  if (options.arithmetic != Arithmetic::kPortable) return CreateTensorCoreOps(options, kernels);
  return std::make_unique<PortableOps>(options, kernels);
}

}  // namespace lockstep::cpu
