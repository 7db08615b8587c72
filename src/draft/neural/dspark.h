#pragma once

#include <memory>

#include "checkpoint/config.h"
#include "draft/neural/drafter_source.h"
#include "draft/neural/transition_head.h"
#include "models/blueprint.h"

namespace lockstep {

// Whether a DFlash config is DSpark's. `settings` look in "dflash_config" first.
bool IsDspark(const Config& settings);

// Loads DSpark's bias and confidence head for the output matrix `head`. Returns null if the
// checkpoint has neither. Throws ConfigError.
std::unique_ptr<const TransitionHead> LoadMarkovHead(const DrafterSource& source,
                                                     const Config& settings,
                                                     const Blueprint& blueprint,
                                                     const DraftHead& head);

}  // namespace lockstep
