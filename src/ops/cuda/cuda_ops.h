#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "ops/dtype.h"
#include "ops/ops.h"

namespace lockstep::cuda {

struct CudaOptions {
  int index = 0;                   // Among the GPUs that CUDA_VISIBLE_DEVICES leaves.
  DType dtype = DType::kBFloat16;  // As for the CPU.
  // If unset, a probe finds the card's own. A tensor core's needs a `dtype` of 16 bits.
  std::optional<Arithmetic> arithmetic = Arithmetic::kPortable;
  bool graphs = true;
  int threads = 1;  // Of the host, for laying out weights.
  // An operation takes its rows in waves that need about this much memory of their own. It changes
  // no bit, but all ranks must have the same.
  std::int64_t wave_bytes = std::int64_t{192} << 20;
  bool self_check = true;

  // An estimate of what the back end takes for itself: waves and exchanges, and a gigabyte for the
  // context, graphs and the unused end of a slab of weights.
  std::int64_t working_bytes() const { return 2 * wave_bytes + (std::int64_t{1} << 30); }
};

// A step is whatever ran between two waits for the GPU.
struct LaunchCounts {
  std::int64_t eager_steps = 0;
  std::int64_t replayed_steps = 0;
  int captures = 0;
};

// Ops on one GPU, with the CPU's bits (docs/internals/cuda.md). Operations are recorded, and run at
// the next SampleRows, Upload, Download or Finish.
class CudaOps : public Ops {
 public:
  // Queues on `stream` what fills `buffer`, which has `floats` for each rank, with the other ranks'
  // parts of theirs.
  using AllGather = std::function<void(float* buffer, std::size_t floats, void* stream)>;

  virtual LaunchCounts counts() const = 0;

  // Makes this the calling thread's GPU.
  virtual void Select() = 0;

  // Sends the matrices of parts[rank], and receives all others. Any may be empty.
  virtual void Exchange(std::span<const std::vector<Matrix>> parts, int rank, AllGather gather) = 0;
  // While it waits for a step with exchanges, it calls `watch`, which may throw.
  virtual void Watch(std::function<void(Seconds waited)> watch) = 0;
};

// How many GPUs this build can see. If none, `cause` says why. Opens no context.
int CountGpus(std::string& cause);

// Opens a context. This and the first weight, cache or recurrence of each kind compare their
// kernels with the scalar recipes. Throws ConfigError if the GPU is unusable, or if a bit differs.
std::unique_ptr<CudaOps> CreateCudaOps(const CudaOptions& options);

}  // namespace lockstep::cuda
