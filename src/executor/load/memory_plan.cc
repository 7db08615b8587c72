#include "executor/load/memory_plan.h"

#include <strings.h>

#include <algorithm>
#include <limits>
#include <string>

#include "base/error.h"
#include "base/ids.h"
#include "base/log.h"

namespace lockstep {
namespace {

// Cached prefixes fill a pool in time, however light the load. So unless its size is given, it
// takes only the larger of these on all ranks together, and leaves the rest to others.
constexpr std::int64_t kDefaultPoolBytes = std::int64_t{4} << 30;
constexpr std::int64_t kDefaultPoolRequests = 4;

// State slots for snapshots when every request runs. Otherwise snapshots get the idle slots too.
constexpr int kSnapshotSlots = 32;

// A config can describe a cache that no 64-bit number measures.
std::int64_t PoolBytes(const MemoryNeeds& needs, std::int64_t blocks) {
  std::int64_t bytes = 0;
  const bool overflow = __builtin_mul_overflow(blocks, needs.block_bytes(), &bytes);
  return overflow ? std::numeric_limits<std::int64_t>::max() : bytes;
}

int WantedLength(const MemoryNeeds& needs, const ExecutorOptions& options) {
  const int length = options.max_model_len.value_or(needs.positions);
  if (length <= needs.positions) return length;
  const std::string allow = GetEnv("VLLM_ALLOW_LONG_MAX_MODEL_LEN").value_or("0");
  if (allow != "1" && strcasecmp(allow.c_str(), "true") != 0) {
    throw ConfigError(
        "--max-model-len is {}, but the model's config.json allows {} positions. Lower it, or set "
        "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 to accept poor output beyond them.",
        length, needs.positions);
  }
  LogWarning("--max-model-len is {}. Expect poor output beyond the model's {} positions.", length,
             needs.positions);
  return length;
}

std::int64_t SmallestPool(const MemoryNeeds& needs) {
  return needs.block_bytes() + CacheLayout::kMinStateSlots * needs.state_bytes;
}

[[noreturn]] void RefuseModel(const MemoryNeeds& needs, const ExecutorOptions& options,
                              const HostMemory& memory, std::int64_t budget) {
  std::string remedy = "Use --quantization int4";
  if (options.quantization == Quantization::kNone) remedy = "Add --quantization int8 or int4";
  if (options.quantization == Quantization::kInt4) remedy = "Use a smaller model";
  if (needs.weight_bytes + SmallestPool(needs) < budget) {
    remedy = "Lower --max-num-batched-tokens";
  }
  const bool limited = budget < memory.available;
  throw ConfigError(
      "The model does not fit: its weights need {} and its activations {}, before any KV cache{}, "
      "but {} of memory is available{}. {}, {}or free some memory.",
      FormatBytes(needs.weight_bytes), FormatBytes(needs.scratch_bytes),
      needs.state_bytes > 0 ? " or recurrent state" : "", FormatBytes(memory.available),
      limited ? fmt::format(", of which {} may be used", FormatBytes(budget)) : "", remedy,
      limited ? "raise --gpu-memory-utilization, " : "");
}

// Returns the bytes that a rank may use for everything.
std::int64_t Budget(const MemoryNeeds& needs, const ExecutorOptions& options,
                    const HostMemory& memory) {
  const bool given = options.blocks || options.kv_cache_bytes;
  const double share = given ? 1 : options.memory_utilization;
  const auto whole = static_cast<double>(needs.owns_memory ? memory.total : memory.available);
  return std::min(static_cast<std::int64_t>(share * whole), memory.available);
}

// Returns the bytes that blocks and recurrent state share.
std::int64_t PoolRoom(const MemoryNeeds& needs, const ExecutorOptions& options,
                      const HostMemory& memory) {
  const std::int64_t budget = Budget(needs, options, memory);
  const std::int64_t room = budget - needs.weight_bytes - needs.scratch_bytes;
  if (room < SmallestPool(needs)) RefuseModel(needs, options, memory, budget);
  const auto refuse = [&](std::int64_t asked, std::int64_t left, const std::string& remedy) {
    throw ConfigError(
        "The KV cache is to take {}, but the model leaves {} of the available memory. Lower {}.",
        FormatBytes(asked), FormatBytes(left), remedy);
  };
  if (options.blocks) {
    const std::int64_t left = room - CacheLayout::kMinStateSlots * needs.state_bytes;
    if (const std::int64_t asked = PoolBytes(needs, *options.blocks); asked > left) {
      refuse(asked, left,
             fmt::format("--num-gpu-blocks-override to {}", left / needs.block_bytes()));
    }
    return room;
  }
  if (options.kv_cache_bytes > room) {
    refuse(*options.kv_cache_bytes, room, fmt::format("--kv-cache-memory-bytes to {}", room));
  }
  return options.kv_cache_bytes.value_or(room);
}

// Returns as many slots as are of use and fit in `bytes`, but never too few to run.
int StateSlots(const MemoryNeeds& needs, const ExecutorOptions& options, std::int64_t bytes) {
  if (needs.state_bytes == 0) return 0;
  const BatchLimits batch = options.batch_limits();
  const int running = std::min(batch.sequences, batch.tokens);
  const int wanted = options.state_slots.value_or(running + kSnapshotSlots);
  const std::int64_t fitting = std::min<std::int64_t>(wanted, bytes / needs.state_bytes);
  return static_cast<int>(std::max<std::int64_t>(fitting, CacheLayout::kMinStateSlots));
}

std::int64_t WantedBlocks(const MemoryNeeds& needs, const ExecutorOptions& options,
                          int request_blocks) {
  if (options.blocks) return *options.blocks;
  if (options.kv_cache_bytes) return *options.kv_cache_bytes / needs.block_bytes();
  if (needs.owns_memory) return std::numeric_limits<int>::max();
  return std::max(kDefaultPoolBytes / needs.ranks / needs.block_bytes(),
                  kDefaultPoolRequests * request_blocks);
}

// If the room is short, blocks and state each get half, and what the other does not want. A number
// of blocks or a context length that was asked for comes first.
void DividePool(const MemoryNeeds& needs, const ExecutorOptions& options, std::int64_t room,
                int request_blocks, CacheLayout& cache) {
  const std::int64_t block_bytes = needs.block_bytes();
  const std::int64_t wanted = WantedBlocks(needs, options, request_blocks);
  const int asked = options.blocks.value_or(options.max_model_len ? request_blocks : 0);
  const std::int64_t reserved =
      std::min({wanted, std::max<std::int64_t>(room / 2 / block_bytes, asked), room / block_bytes});
  cache.state_slots = StateSlots(needs, options, room - reserved * block_bytes);

  const std::int64_t left = std::max<std::int64_t>(room - cache.state_slots * needs.state_bytes, 0);
  const std::int64_t countable = std::numeric_limits<int>::max() / cache.block_size - 1;
  cache.blocks = static_cast<int>(std::min({wanted, left / block_bytes, countable}));
}

int LongestSequence(const CacheLayout& cache) {
  const auto fits = [&](int blocks) {
    return cache.BlocksFor(blocks * cache.block_size) <= cache.blocks;
  };
  int blocks = 0;  // Of the first group, found bit by bit.
  for (int step = 1 << 30; step > 0; step /= 2) {
    if (step <= cache.blocks - blocks && fits(blocks + step)) blocks += step;
  }
  return blocks * cache.block_size;
}

std::string HowToEnlargePool(const MemoryNeeds& needs, const ExecutorOptions& options, int blocks) {
  if (options.blocks) return fmt::format("Raise --num-gpu-blocks-override to {}", blocks);
  std::int64_t bytes = std::min(PoolBytes(needs, blocks), std::int64_t{1} << 61);
  bytes += StateSlots(needs, options, options.max_model_len ? 0 : bytes) * needs.state_bytes;
  if (options.kv_cache_bytes) return fmt::format("Raise --kv-cache-memory-bytes to {}", bytes);
  return fmt::format("Make room for {} by raising --gpu-memory-utilization or freeing memory",
                     FormatBytes(bytes));
}

}  // namespace

MemoryPlan PlanMemory(const MemoryNeeds& needs, const ExecutorOptions& options,
                      const HostMemory& memory) {
  const int length = WantedLength(needs, options);
  CacheLayout cache{.block_size = needs.block_size, .windows = needs.windows};
  const int request_blocks = cache.BlocksFor(length);
  DividePool(needs, options, PoolRoom(needs, options, memory), request_blocks, cache);
  const int tokens = LongestSequence(cache);
  if (tokens >= length) return {cache, tokens, length};

  const std::string enlarge = HowToEnlargePool(needs, options, request_blocks);
  if (options.max_model_len || tokens == 0) {
    throw ConfigError("The KV cache holds {} tokens, but one request may need {}. {}{}.", tokens,
                      length, enlarge,
                      tokens > 0 ? fmt::format(", or lower --max-model-len to {}", tokens) : "");
  }
  LogWarning("The KV cache limits a request to {} of the model's {} tokens. {} to allow them all.",
             tokens, length, enlarge);
  return {cache, tokens, tokens};
}

MemoryPlan MakeRoomForDrafter(const MemoryPlan& alone, const MemoryNeeds& needs,
                              const ExecutorOptions& options, const HostMemory& memory) {
  std::int64_t room = Budget(needs, options, memory) - needs.weight_bytes - needs.scratch_bytes;
  if (options.kv_cache_bytes && !options.blocks) {
    if (room < *options.kv_cache_bytes) {
      throw ConfigError("It does not fit beside a KV cache of {}.",
                        FormatBytes(*options.kv_cache_bytes));
    }
    room = *options.kv_cache_bytes;
  }
  CacheLayout cache = alone.cache;
  room -= cache.state_slots * needs.state_bytes;
  cache.blocks =
      static_cast<int>(std::clamp<std::int64_t>(room / needs.block_bytes(), 0, cache.blocks));
  const int tokens = LongestSequence(cache);
  if (tokens < alone.max_model_len || (options.blocks && cache.blocks < alone.cache.blocks)) {
    throw ConfigError("It would leave the KV cache room for {} tokens, instead of {}.", tokens,
                      alone.cache_tokens);
  }
  return {cache, tokens, alone.max_model_len};
}

}  // namespace lockstep
