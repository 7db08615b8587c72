#pragma once

#include <optional>

#include "checkpoint/config.h"
#include "models/blueprint.h"

// What Gemma's generations and its assistant share. The functions throw ConfigError.
namespace lockstep {

// Adds the scale of the embeddings, the cap of the logits, and each layer's MLP and four norms.
void AddGemmaParts(const Config& config, Blueprint& blueprint);

// Describes the layers of Gemma 4's assistant, as if each had a cache of its own.
Blueprint DescribeGemma4Assistant(const Config& config);

// Of the first `layers`, finds the last that has a cache and, like `reader`, a window or none.
// Returns nothing if its heads of keys differ from the reader's.
std::optional<int> FindCacheOwner(const Blueprint& blueprint, int layers,
                                  const AttentionOptions& reader);

}  // namespace lockstep
