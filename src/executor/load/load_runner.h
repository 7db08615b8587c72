#pragma once

#include <filesystem>
#include <memory>

#include "executor/executor_options.h"
#include "executor/runner.h"
#include "parallel/rank_group.h"

namespace lockstep {

class Checkpoint;

// Loads `checkpoint` to run in this process, and logs the memory plan. Throws
// ConfigError if it is missing, damaged, unsupported or too large.
//
// With several ranks it loads this one's share. All must then get the same calls, and give the same
// results; a call throws RankFault if another rank fails.
std::unique_ptr<Runner> LoadRunnerFrom(const Checkpoint& checkpoint, const ExecutorOptions& options,
                                       const RankGroup& ranks = {});

// The same for the checkpoint at `path`.
std::unique_ptr<Runner> LoadRunner(const std::filesystem::path& path,
                                   const ExecutorOptions& options, const RankGroup& ranks = {});

}  // namespace lockstep
