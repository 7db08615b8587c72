#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "executor/executor_options.h"
#include "executor/load/load_runner.h"
#include "parallel/rank_group.h"

namespace lockstep {

// Whether a process with this command line, its name included, was started as a rank.
bool IsRank(std::span<char* const> command_line);

using RunnerFactory = std::function<std::unique_ptr<Runner>(
    const std::filesystem::path&, const ExecutorOptions&, const RankGroup&)>;

// The whole life of such a process: it loads what the server assigns, and runs its steps.
[[noreturn]] void RunRank(const RunnerFactory& create = LoadRunner);

}  // namespace lockstep
