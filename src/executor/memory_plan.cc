#include "executor/memory_plan.h"

#include <algorithm>
#include <limits>
#include <string>

#include "base/error.h"
#include "base/ids.h"
#include "base/log.h"

namespace lockstep {
namespace {

// Cached prefixes fill a pool in time, however light the load. So unless its size is given, it
// takes only the larger of these, and leaves the rest of the machine to others.
constexpr std::int64_t kDefaultPoolBytes = std::int64_t{4} << 30;
constexpr std::int64_t kDefaultPoolRequests = 4;

// A config can describe a cache that no 64-bit number measures.
std::int64_t PoolBytes(const KvShape& kv, std::int64_t blocks) {
  std::int64_t bytes = 0;
  const bool overflow = __builtin_mul_overflow(blocks, kv.BytesPerBlock(), &bytes);
  return overflow ? std::numeric_limits<std::int64_t>::max() : bytes;
}

int WantedLength(const MemoryNeeds& needs, const ExecutorOptions& options) {
  const int length = options.max_model_len.value_or(needs.positions);
  if (length <= needs.positions) return length;
  const std::string allow = GetEnv("VLLM_ALLOW_LONG_MAX_MODEL_LEN").value_or("0");
  if (allow == "0" || allow == "false" || allow == "False") {
    throw ConfigError(
        "--max-model-len is {}, but the model's config.json allows {} positions. Lower it, or set "
        "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1 to accept poor output beyond them.",
        length, needs.positions);
  }
  LogWarning("--max-model-len is {}. Expect poor output beyond the model's {} positions.", length,
             needs.positions);
  return length;
}

[[noreturn]] void RefuseModel(const MemoryNeeds& needs, const ExecutorOptions& options,
                              const HostMemory& memory, std::int64_t budget) {
  std::string remedy = "Use --quantization int4";
  if (options.quantization == Quantization::kNone) remedy = "Add --quantization int8 or int4";
  if (options.quantization == Quantization::kInt4) remedy = "Use a smaller model";
  if (needs.weight_bytes + needs.kv.BytesPerBlock() < budget) {
    remedy = "Lower --max-num-batched-tokens";
  }
  const bool limited = budget < memory.available;
  throw ConfigError(
      "The model does not fit: its weights need {} and its activations {}, before any KV cache, "
      "but {} of memory is available{}. {}, {}or free some memory.",
      FormatBytes(needs.weight_bytes), FormatBytes(needs.scratch_bytes),
      FormatBytes(memory.available),
      limited ? fmt::format(", of which {} may be used", FormatBytes(budget)) : "", remedy,
      limited ? "raise --gpu-memory-utilization, " : "");
}

std::int64_t PoolBlocks(const MemoryNeeds& needs, const ExecutorOptions& options,
                        const HostMemory& memory, std::int64_t request_blocks) {
  const bool given = options.blocks || options.kv_cache_bytes;
  const double share = given ? 1 : options.memory_utilization;
  const auto budget = static_cast<std::int64_t>(share * static_cast<double>(memory.available));
  const std::int64_t room = budget - needs.weight_bytes - needs.scratch_bytes;
  const std::int64_t block_bytes = needs.kv.BytesPerBlock();
  if (room < block_bytes) RefuseModel(needs, options, memory, budget);
  if (!given) {
    return std::min(room / block_bytes, std::max(kDefaultPoolBytes / block_bytes,
                                                 kDefaultPoolRequests * request_blocks));
  }

  const std::int64_t blocks =
      options.blocks ? *options.blocks : *options.kv_cache_bytes / block_bytes;
  if (blocks > room / block_bytes) {
    throw ConfigError(
        "The KV cache is to take {}, but the model leaves {} of the available memory. Lower {}.",
        FormatBytes(PoolBytes(needs.kv, blocks)), FormatBytes(room),
        options.blocks ? fmt::format("--num-gpu-blocks-override to {}", room / block_bytes)
                       : fmt::format("--kv-cache-memory-bytes to {}", room));
  }
  return blocks;
}

std::string HowToEnlargePool(const KvShape& kv, const ExecutorOptions& options, int blocks) {
  if (options.blocks) return fmt::format("Raise --num-gpu-blocks-override to {}", blocks);
  const std::int64_t bytes = PoolBytes(kv, blocks);
  if (options.kv_cache_bytes) return fmt::format("Raise --kv-cache-memory-bytes to {}", bytes);
  return fmt::format("Make room for {} by raising --gpu-memory-utilization or freeing memory",
                     FormatBytes(bytes));
}

}  // namespace

MemoryPlan PlanMemory(const MemoryNeeds& needs, const ExecutorOptions& options,
                      const HostMemory& memory) {
  const int length = WantedLength(needs, options);
  const int block_size = needs.kv.block_size;
  const int request_blocks = CeilDiv(length, block_size);
  // Slots are counted in an int.
  const auto blocks =
      static_cast<int>(std::min<std::int64_t>(PoolBlocks(needs, options, memory, request_blocks),
                                              std::numeric_limits<int>::max() / block_size));
  if (blocks >= request_blocks) return {blocks, length};

  const int tokens = blocks * block_size;
  const std::string enlarge = HowToEnlargePool(needs.kv, options, request_blocks);
  if (options.max_model_len || tokens == 0) {
    throw ConfigError("The KV cache holds {} tokens, but one request may need {}. {}{}.", tokens,
                      length, enlarge,
                      tokens > 0 ? fmt::format(", or lower --max-model-len to {}", tokens) : "");
  }
  LogWarning("The KV cache limits a request to {} of the model's {} tokens. {} to allow them all.",
             tokens, length, enlarge);
  return {blocks, tokens};
}

}  // namespace lockstep
