#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/hub.h"
#include "executor/executor.h"
#include "executor/executor_options.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {

struct ModelOptions {
  std::string model;                     // A folder or a hub id.
  std::optional<std::string> tokenizer;  // Likewise; by default the model's.
  HubOptions hub;
  ExecutorOptions executor;
};

// A checkpoint, loaded: all that an Engine borrows.
struct ServedModel {
  std::filesystem::path folder;
  std::unique_ptr<const Tokenizer> tokenizer;
  TokenizerConfig tokenizer_config;
  std::vector<TokenId> eos_tokens;  // For EngineOptions.
  std::unique_ptr<Executor> executor;
};

// Downloads what is missing and loads it. Throws ConfigError.
ServedModel LoadModel(const ModelOptions& options);

}  // namespace lockstep
