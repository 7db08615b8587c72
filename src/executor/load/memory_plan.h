#pragma once

#include <cstdint>
#include <vector>

#include "base/system.h"
#include "cache/cache_layout.h"
#include "executor/executor_options.h"
#include "ops/kv_cache.h"

namespace lockstep {

// What a model asks of one rank, known before any weight is read.
struct MemoryNeeds {
  std::int64_t weight_bytes = 0;
  std::int64_t scratch_bytes = 0;
  int block_size = KvShape::kBlockMultiple;
  std::int64_t kv_block_bytes = 0;       // A block is as large as the largest group needs.
  std::vector<int> windows{0};           // As in CacheLayout.
  std::int64_t state_bytes = 0;          // Of one slot; zero without recurrent layers.
  int positions = 0;                     // The longest sequence that the model is meant for.
  std::int64_t drafter_block_bytes = 0;  // What a drafter keeps beside each block.
  int ranks = 1;
  // On a GPU, as in vLLM, --gpu-memory-utilization is a share of all its memory, and the cache
  // takes what is left of that.
  bool owns_memory = false;

  std::int64_t block_bytes() const { return kv_block_bytes + drafter_block_bytes; }
};

struct MemoryPlan {
  CacheLayout cache;
  int cache_tokens = 0;   // The longest sequence that the blocks could hold.
  int max_model_len = 0;  // At most that.
};

// Sizes the KV cache and the recurrent state, and logs it if the context has to be shortened. The
// sizes in `options` must be in range. Throws a ConfigError with the numbers and the remedy if
// something does not fit.
MemoryPlan PlanMemory(const MemoryNeeds& needs, const ExecutorOptions& options,
                      const HostMemory& memory);

// Fits a drafter that nobody asked for into the plan `alone`, which was made without it. `needs`
// include the drafter. The context and the state slots stay as they are, and the cache gives up
// blocks only if it must. Throws a ConfigError that says what the drafter would cost otherwise.
MemoryPlan MakeRoomForDrafter(const MemoryPlan& alone, const MemoryNeeds& needs,
                              const ExecutorOptions& options, const HostMemory& memory);

}  // namespace lockstep
