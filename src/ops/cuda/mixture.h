#pragma once

#include "ops/cuda/launcher.h"
#include "ops/experts.h"

namespace lockstep::cuda {

// Ops::AddExperts. The host never learns where a row goes: its grids have room for the worst case,
// and kernels find their experts' weights in a table on the device. The first call for a mixture
// makes that table, and so waits for the GPU.
void AddExperts(const Context& context, Matrix x, Matrix logits, const Experts& experts,
                Matrix out);

}  // namespace lockstep::cuda
