#pragma once

#include "ops/cuda/launcher.h"
#include "ops/experts.h"

namespace lockstep::cuda {

// Implements Ops::Route.
void Route(Launcher& launcher, Matrix logits, const RouterSpec& spec, const Routing& out);

// Implements Ops::AddExperts. The host never learns where a row goes: its grids have room for the
// worst case, and kernels find their experts' weights in a table on the device. The first call for
// a mixture makes that table, and so waits for the GPU.
void AddExperts(const Context& context, Matrix x, const Routing& routing, const Experts& experts,
                Matrix out);

}  // namespace lockstep::cuda
