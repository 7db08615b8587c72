#pragma once

#include <memory>

#include "parallel/communicator.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Joins ranks whose matrices are in host memory, over TCP. All of them call this together. It
// listens on `ranks.address` only until they have connected, and has the process ignore SIGPIPE.
// Throws ConfigError if it cannot listen there, and RankFault if a rank cannot be reached or does
// not prove `ranks.secret`.
std::unique_ptr<Communicator> ConnectGloo(const RankGroup& ranks);

}  // namespace lockstep
