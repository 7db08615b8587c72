#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "draft/step_cost.h"
#include "executor/batch_limits.h"
#include "executor/executor_options.h"
#include "ops/ops.h"
#include "parallel/communicator.h"
#include "parallel/rank_group.h"

namespace lockstep {

// What one rank computes on.
struct Device {
  std::string name;  // "cpu" or "cuda".
  std::unique_ptr<Ops> ops;
  std::unique_ptr<Communicator> communicator;  // Unset for a lone rank.
  bool shares_memory = false;                  // Whether the ranks of a host divide Ops::Memory().
  std::int64_t working_bytes = 0;              // What `ops` will take of that for itself.
  BatchLimits batch;                           // The defaults, which are the same on all ranks.
  int hidden_rows = StepCost::kCpuHiddenRows;
};

// The defaults of vLLM's server for a GPU with this Ops::Description and so much memory in all.
BatchLimits DefaultBatchLimits(std::string_view gpu, std::int64_t bytes);

// `dtype` is that of the activations. All ranks call this together. Throws ConfigError, or
// RankFault if the others cannot be reached.
Device OpenDevice(const ExecutorOptions& options, DType dtype, const RankGroup& ranks);

}  // namespace lockstep
