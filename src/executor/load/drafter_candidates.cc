#include "executor/load/drafter_candidates.h"

#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "draft/neural/drafter_checkpoint.h"
#include "parallel/exchange.h"

namespace lockstep {
namespace {

// A smaller model stays in the processor's caches, so a copy with fewer bits saves it nothing.
constexpr std::int64_t kLeastBytesForSelf = std::int64_t{64} << 20;

}  // namespace

bool SuitsModel(const DrafterOptions& candidate, const TargetCheckpoint& target,
                const LoadPlan& alone) {
  if (candidate.method == DraftMethod::kMtp) return HasMtpHead(target);
  if (candidate.method != DraftMethod::kSelf) return true;
  return alone.numeric.device == "cpu" && alone.numeric.quantization == Quantization::kNone &&
         alone.stored_format.empty() &&
         alone.needs.weight_bytes * alone.needs.ranks >= kLeastBytesForSelf;
}

std::int64_t LeastMappingLimit(const RankGroup& ranks) {
  std::int64_t least = std::numeric_limits<std::int64_t>::max();
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) {
      least = static_cast<std::int64_t>(std::min<rlim_t>(limit.rlim_cur, least));
    }
  }
  for (const auto& [theirs] : Exchange(ranks, std::array{least})) least = std::min(least, theirs);
  return least;
}

MemoryPlan FitCandidate(const DrafterOptions& candidate, MemoryNeeds needs, const LoadPlan& alone,
                        const ExecutorOptions& options, std::int64_t mapping_limit) {
  // The head is part of the checkpoint, so whoever sized the machine has counted it.
  if (candidate.method == DraftMethod::kMtp) {
    return MakeRoomForDrafter(alone.memory, needs, options, alone.available);
  }
  // Other programs draw on a host's memory too, so as much again as the drafter takes stays free.
  if (!needs.owns_memory) needs.weight_bytes += needs.weight_bytes - alone.needs.weight_bytes;
  MemoryPlan plan = MakeRoomForDrafter(alone.memory, needs, options, alone.available);
  if (plan.cache.blocks < 0.75 * alone.memory.cache.blocks) {
    throw ConfigError("It would take over a quarter of the KV cache, leaving {} of {} tokens.",
                      plan.cache_tokens, alone.memory.cache_tokens);
  }
  // Mapped files, stacks and heaps count against such a limit too, and no plan covers those.
  const std::int64_t planned = needs.weight_bytes + needs.scratch_bytes +
                               plan.cache.blocks * needs.block_bytes() + alone.state_bytes();
  if (!needs.owns_memory && planned > mapping_limit / 2) {
    throw ConfigError("This process is limited to {} (ulimit -v or -d), which is not ample.",
                      FormatBytes(mapping_limit));
  }
  return plan;
}

void LogLeftOut(const DrafterOptions& candidate, const std::string& reason) {
  std::string name = "The checkpoint's MTP head";
  if (candidate.method == DraftMethod::kSelf) name = "The self drafter";
  if (candidate.folder) name = "The drafter in " + candidate.folder->string();
  LogWarning("{} is left out, which changes no reply. {}", name, reason);
}

}  // namespace lockstep
