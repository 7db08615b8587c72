#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

#include "executor/executor.h"
#include "executor/load/load_plan.h"
#include "service/service_options.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {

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
ServedModel LoadModel(const ServiceOptions& options);

// What LoadModel would plan, from the configs alone: it downloads no weights. Throws ConfigError.
LoadPlan PlanModel(const ServiceOptions& options);

}  // namespace lockstep
