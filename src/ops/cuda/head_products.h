#pragma once

#include <memory>
#include <span>

#include "ops/cuda/launcher.h"
#include "ops/ops.h"

namespace lockstep::cuda {

// Implements Ops::LinearHeads, as a mixture in which each row visits the expert of its head.
void LinearHeads(const Context& context, Matrix x, std::span<const std::unique_ptr<Weight>> heads,
                 Matrix out);

}  // namespace lockstep::cuda
