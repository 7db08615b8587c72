#pragma once

#include <filesystem>
#include <memory>

#include "executor/executor.h"
#include "executor/executor_options.h"
#include "workers/join.h"
#include "workers/worker_options.h"

namespace lockstep {

// As CreateLocalExecutor, but every rank is a process of its own, and this one holds no weights and
// opens no device. It waits for other hosts for as long as that takes, and tells them `launch`.
//
// When a rank ends or falls silent, the executor is lost and starts all ranks afresh. The call that
// was under way throws Interrupted if the cause lay outside, and Error if the call may be to blame.
std::unique_ptr<Executor> CreateWorkerExecutor(const std::filesystem::path& folder,
                                               const ExecutorOptions& options,
                                               const WorkerOptions& workers,
                                               const workers::Launch& launch = {});

}  // namespace lockstep
