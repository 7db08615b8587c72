#pragma once

#include <optional>
#include <span>

#include "ops/cuda/launcher.h"
#include "ops/delta_net.h"

namespace lockstep::cuda {

// Implements Ops::DeltaNet.
void DeltaNet(const Context& context, const DeltaNetInput& input,
              std::span<const StateSpan> sequences, const DeltaNetSpec& spec, Matrix states,
              std::optional<Matrix> out);

}  // namespace lockstep::cuda
