#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "models/blueprint.h"
#include "models/delta_net.h"

// Qwen's families share these functions, which throw ConfigError.
namespace lockstep {

// Returns the sliding window that the config turns on, if any.
std::optional<int> FindQwenWindow(const Config& config);

// Reads a dense decoder, whose config may ask for a window only if that has no effect.
Blueprint ReadDenseQwen(const Config& config, DecoderTraits traits);

// Qwen4's attention always has a gate, and may have an indexer. Its DeltaNet may have a sigmoid
// gate.
enum class QwenHybrid { kQwen3, kQwen4 };

// Reads layers of Gated DeltaNet, with gated attention in every few layers. The feed-forward
// networks remain to be chosen.
Blueprint ReadQwenHybrid(const Config& config, DeltaNetLayout layout,
                         QwenHybrid generation = QwenHybrid::kQwen3);

// Describes the MTP head of such a hybrid, whose layer is like the last one with attention.
void AddQwenMtp(Blueprint& blueprint);

struct QwenExpertTraits {
  bool normalize = true;
  bool shared_expert = false;
  bool allows_dense_layers = true;  // Whether the keys that keep layers dense have any effect.
};

// Gives every layer experts, except those that the config keeps dense.
void AddQwenExperts(const Config& config, const QwenExpertTraits& traits, Blueprint& blueprint);

}  // namespace lockstep
