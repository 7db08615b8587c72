#pragma once

#include <filesystem>
#include <memory>

#include "executor/executor.h"
#include "executor/executor_options.h"
#include "workers/join.h"
#include "workers/worker_options.h"

namespace lockstep {

// Returns an executor whose every rank is a process that calls LoadRunner. This one holds no
// weights and opens no device. It waits for other hosts for as long as that takes, and tells them
// `launch`.
//
// When a rank ends or falls silent, the executor is lost and starts all ranks afresh. The step that
// was under way throws Interrupted if the cause lay outside, and StepFailed if it may be to blame.
std::unique_ptr<Executor> CreateWorkerExecutor(const std::filesystem::path& folder,
                                               const ExecutorOptions& options,
                                               const WorkerOptions& workers,
                                               const workers::Launch& launch = {});

}  // namespace lockstep
