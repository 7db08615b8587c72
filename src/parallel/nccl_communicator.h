#pragma once

#include <memory>

#include "ops/cuda/cuda_ops.h"
#include "parallel/communicator.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Joins ranks that each have a GPU of their own. All of them call this together. It warms NCCL up,
// and checks one exchange. An exchange is only recorded, like any operation, so it is a later call
// of `ops` that throws if a rank is lost. `ops` must outlive every call. Throws ConfigError if NCCL
// is missing or does not work.
std::unique_ptr<Communicator> ConnectNccl(cuda::CudaOps& ops, const RankGroup& ranks);

}  // namespace lockstep
