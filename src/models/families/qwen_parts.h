#pragma once

#include "checkpoint/config.h"
#include "models/blueprint.h"

// What Qwen's families share. These throw ConfigError.
namespace lockstep {

// Gated DeltaNet, with gated attention in every few layers. The feed-forward networks remain to be
// chosen.
Blueprint ReadQwenHybrid(const Config& config, DeltaNetLayout layout);

struct QwenExpertTraits {
  bool normalize = true;
  bool shared_expert = false;
};

// Gives every layer experts, except those that the config keeps dense.
void AddQwenExperts(const Config& config, const QwenExpertTraits& traits, Blueprint& blueprint);

}  // namespace lockstep
