#pragma once

#include <cstdint>
#include <string>

#include "draft/neural/drafter_source.h"
#include "executor/executor_options.h"
#include "executor/load/load_plan.h"
#include "parallel/rank_group.h"

// The terms on which a drafter that nobody asked for is loaded. They need the device and its
// memory, which only the ranks know. `alone` is always the plan without any drafter.
namespace lockstep {

// Whether the candidate exists for this model and can pay on this device.
bool SuitsModel(const DrafterOptions& candidate, const TargetCheckpoint& target,
                const LoadPlan& alone);

// The least that any rank's process may map (ulimit -v and -d). All ranks call this together.
std::int64_t LeastMappingLimit(const RankGroup& ranks);

// The plan with the candidate, which `needs` include. The context is that of `alone`, so that
// neither a reply nor the fingerprint depends on it. Throws ConfigError if memory is not ample.
MemoryPlan FitCandidate(const DrafterOptions& candidate, MemoryNeeds needs, const LoadPlan& alone,
                        const ExecutorOptions& options, std::int64_t mapping_limit);

// Logs that the start goes on without the candidate.
void LogLeftOut(const DrafterOptions& candidate, const std::string& reason);

}  // namespace lockstep
