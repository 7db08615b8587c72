#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "ops/cuda/peers.h"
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

// Ops on one GPU, with the bits of its arithmetic's scalar recipes (docs/internals/cuda.md).
// Operations are recorded, and run at the next SampleRows, Upload, Download or Finish.
class CudaOps : public Ops {
 public:
  virtual LaunchCounts counts() const = 0;

  // Makes this the calling thread's GPU.
  virtual void Select() = 0;

  // Links this GPU to the others, and exchanges buffers of all sizes up to `most_bytes`, so that
  // the link has taken its memory before the cache is sized. All ranks call this together, and from
  // then on must wait for their GPUs at the same points between exchanges.
  virtual void Join(std::unique_ptr<Peers> peers, std::int64_t most_bytes) = 0;

  // Sends this rank's element of `parcels`, and receives all others. Any may be empty.
  virtual void Exchange(std::span<const Parcels> parcels) = 0;
};

// How many GPUs this build can see. If none, `cause` says why. Opens no context.
int CountGpus(std::string& cause);

// Opens a context. This and the first weight, cache or recurrence of each kind compare their
// kernels with the scalar recipes. Throws ConfigError if the GPU is unusable, if the probe finds no
// known arithmetic, or if a bit differs.
std::unique_ptr<CudaOps> CreateCudaOps(const CudaOptions& options);

}  // namespace lockstep::cuda
