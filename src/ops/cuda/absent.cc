// What stands for the back end in a build without nvcc.

#include "base/error.h"
#include "ops/cuda/cuda_ops.h"

namespace lockstep::cuda {
namespace {

constexpr const char* kCause =
    "this binary was built without nvcc (install CUDA 12.8 or later, and build again)";

}  // namespace

int CountGpus(std::string& cause) {
  cause = kCause;
  return 0;
}

std::unique_ptr<CudaOps> CreateCudaOps(const CudaOptions& /*options*/) {
  throw ConfigError("No GPU can be used: {}.", kCause);
}

}  // namespace lockstep::cuda
