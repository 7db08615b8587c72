#pragma once

#include <memory>
#include <string>

#include "executor/executor_options.h"
#include "ops/ops.h"
#include "parallel/communicator.h"
#include "parallel/rank_group.h"

namespace lockstep {

// What one rank computes on.
struct Device {
  std::string
      name;  // Its kind. It enters the fingerprint, so devices of one name give the same bits.
  std::unique_ptr<Ops> ops;
  std::unique_ptr<Communicator> communicator;  // Unset for a lone rank.
  bool shares_memory = false;                  // Whether the ranks of a host divide Ops::Memory().
};

// `dtype` is that of the activations. All ranks call this together. Throws ConfigError, or
// RankFault if the others cannot be reached.
Device OpenDevice(const ExecutorOptions& options, DType dtype, const RankGroup& ranks);

}  // namespace lockstep
