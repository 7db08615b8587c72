#include "ops/cpu/tensor_core_ops.h"

#include "base/check.h"
#include "ops/cpu/portable_ops.h"

namespace lockstep::cpu {
namespace {

// What it does not override has one recipe in all arithmetics. Its operands stay float32 and are
// rounded by each product, so a comparison with a GPU also shows that storing them rounded changes
// no bit.
class TensorCoreOps final : public PortableOps {
 public:
  TensorCoreOps(const CpuOptions& options, const VectorKernels& kernels)
      : PortableOps(options, kernels), arithmetic_(options.arithmetic) {
    CHECK(SizeOf(options.dtype) == 2, "tensor cores for {}", NameOf(options.dtype));
  }

  Arithmetic arithmetic() const override { return arithmetic_; }

 private:
  Arithmetic arithmetic_;
};

}  // namespace

std::unique_ptr<Ops> CreateTensorCoreOps(const CpuOptions& options, const VectorKernels& kernels) {
  return std::make_unique<TensorCoreOps>(options, kernels);
}

}  // namespace lockstep::cpu
