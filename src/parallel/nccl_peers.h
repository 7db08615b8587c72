#pragma once

#include <memory>

#include "ops/cuda/peers.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Links the calling thread's GPU to those of the other ranks, which all call this together. Throws
// ConfigError if NCCL is missing, fails, or takes more than five times the ranks' timeout.
std::unique_ptr<cuda::Peers> JoinNcclPeers(const RankGroup& ranks);

}  // namespace lockstep
