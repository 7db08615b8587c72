#pragma once

#include <span>

#include "ops/cuda/launcher.h"
#include "ops/sample.h"

namespace lockstep::cuda {

// Ops::SampleRows. It ends the step, and copies back only tokens and the scores that were asked
// for.
void SampleRows(const Context& context, Matrix logits, std::span<const SampleSpec> specs,
                std::span<Sample> out);

}  // namespace lockstep::cuda
