#pragma once

#include <filesystem>
#include <memory>

#include "executor/executor.h"
#include "executor/executor_options.h"

namespace lockstep {

// Loads the checkpoint in `folder` to run in this process, and logs the memory plan. Throws
// ConfigError if it is missing, damaged, unsupported or too large.
std::unique_ptr<Executor> CreateLocalExecutor(const std::filesystem::path& folder,
                                              const ExecutorOptions& options);

}  // namespace lockstep
