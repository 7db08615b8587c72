#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "executor/executor.h"
#include "executor/executor_options.h"
#include "executor/local_executor.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Whether a process with this command line, its name included, was started as a rank.
bool IsRank(std::span<char* const> command_line);

using ExecutorFactory = std::function<std::unique_ptr<Executor>(
    const std::filesystem::path&, const ExecutorOptions&, const RankGroup&)>;

// The whole life of such a process: it loads what the server assigns, and answers its calls.
[[noreturn]] void RunRank(const ExecutorFactory& create = CreateLocalExecutor);

}  // namespace lockstep
