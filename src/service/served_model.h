#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "checkpoint/checkpoint.h"
#include "executor/executor.h"
#include "executor/load/load_plan.h"
#include "service/drafter_choice.h"
#include "service/service_options.h"
#include "text/tokenizer.h"
#include "text/tokenizer_config.h"

namespace lockstep {

// A loaded checkpoint: all that an Engine borrows.
struct ServedModel {
  std::unique_ptr<const Tokenizer> tokenizer;  // With random weights, there may be none.
  TokenizerConfig tokenizer_config;
  std::uint64_t tokenizer_digest = 0;  // As in LoadedTokenizer, or 0 without a tokenizer.
  std::vector<TokenId> eos_tokens;     // For EngineOptionsOf.
  std::unique_ptr<Executor> executor;
  std::unique_ptr<DrafterChoice> drafters;  // Keeps a slow download going.

  const Vocabulary& vocabulary() const;  // Empty without a tokenizer.
};

// A checkpoint on this machine, whose drafter may still be on its way.
struct FetchedModel {
  ServiceOptions options;  // Those given, unless their model was a speculator.
  std::unique_ptr<const Checkpoint> checkpoint;
  std::unique_ptr<DrafterChoice> drafters;
};

// How long a fetch waits for a drafter that nobody asked for.
enum class DrafterWait { kBrief, kUntilDownloaded };

// All of these download what is missing, and throw ConfigError.

// The checkpoint that `options.model` names, or if that is a speculator, the one that it drafts
// for.
FetchedModel FetchModel(const ServiceOptions& options, DrafterWait wait = DrafterWait::kBrief);

// The options that a start would use, with a speculator or a subfolder resolved. It downloads no
// weights.
ServiceOptions ResolveNames(const ServiceOptions& options);

// Loads that checkpoint, or the given one in its place, which need not outlive the result.
ServedModel LoadModel(const ServiceOptions& options);
ServedModel LoadModel(const ServiceOptions& options, const Checkpoint& checkpoint,
                      std::unique_ptr<DrafterChoice> drafters);

// What LoadModel would plan, from the configs alone: it downloads no weights.
LoadPlan PlanModel(const ServiceOptions& options);

}  // namespace lockstep
