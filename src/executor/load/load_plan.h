#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/system.h"
#include "draft/speculative_config.h"
#include "executor/executor_options.h"
#include "executor/load/memory_plan.h"

namespace lockstep {

class Checkpoint;

// The options that can change a reply, with their defaults filled in.
struct NumericSettings {
  std::string device;
  Arithmetic arithmetic{};
  DType dtype{};
  DType kv_dtype{};
  Quantization quantization{};
};

// What is to be loaded, and where it will fit.
struct LoadPlan {
  std::string model_type;
  std::string stored_format;  // The checkpoint's own quantisation, or empty.
  bool random_weights = false;
  NumericSettings numeric;
  std::optional<DraftMethod> drafter;
  std::optional<int> drafter_candidate;  // As in ExecutorInfo.
  std::int64_t drafter_weight_bytes = 0;
  MemoryNeeds needs;     // Of one rank: the most that any needs. The drafter is included.
  HostMemory available;  // To one rank: the least that any has.
  MemoryPlan memory;

  // Of one rank, when they are full.
  std::int64_t cache_bytes() const { return memory.cache.blocks * needs.block_bytes(); }
  std::int64_t state_bytes() const { return memory.cache.state_slots * needs.state_bytes; }
};

// What LoadRunner would plan for so many ranks, all on this host. It needs no weight file,
// and so cannot know of an MTP head that `options` do not name, nor of a stored head that differs
// from a tied embedding. Throws ConfigError.
LoadPlan PlanFromConfig(const Checkpoint& checkpoint, ExecutorOptions options, int ranks = 1);

}  // namespace lockstep
