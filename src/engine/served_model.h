#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/hub.h"
#include "draft/speculative_config.h"
#include "executor/executor.h"
#include "executor/executor_options.h"
#include "executor/load/load_plan.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"
#include "workers/worker_options.h"

namespace lockstep {
namespace workers {
struct Launch;
}

struct ModelOptions {
  std::string model;                     // A folder or a hub id.
  std::optional<std::string> tokenizer;  // Likewise; by default the model's.
  // --quantization, if it may name the format in which the checkpoint is already stored.
  std::optional<std::string> stored_format;
  HubOptions hub;
  ExecutorOptions executor;
  // Decides `executor.drafter`. An Engine should be given the same.
  SpeculativeConfig speculation{.num_speculative_tokens = 0};
  std::optional<WorkerOptions> workers;  // Without them, the model runs in this process.
};

// What other hosts must know of these options, or agree with.
workers::Launch LaunchOf(const ModelOptions& options, const SpeculativeConfig& speculation);

// A checkpoint, loaded: all that an Engine borrows.
struct ServedModel {
  std::filesystem::path folder;
  std::unique_ptr<const Tokenizer> tokenizer;  // With random weights, there may be none.
  TokenizerConfig tokenizer_config;
  // Covers every byte of the files that decided those two. It is 0 without a tokenizer.
  std::uint64_t tokenizer_digest = 0;
  std::vector<TokenId> eos_tokens;  // For EngineOptions.
  std::unique_ptr<Executor> executor;

  const Vocabulary& vocabulary() const;  // Empty without a tokenizer.
};

// Downloads what is missing and loads it. Throws ConfigError.
ServedModel LoadModel(const ModelOptions& options);

// What LoadModel would plan, from the configs alone: it downloads no weights. Throws ConfigError.
LoadPlan PlanModel(const ModelOptions& options);

}  // namespace lockstep
