#pragma once

#include "base/thread_pool.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/experts.h"

namespace lockstep::cpu {

// Implements Ops::Route.
void Route(ThreadPool& pool, const RowKernels& rows, const SamplingKernels& sampling, Matrix logits,
           const RouterSpec& spec, const Routing& out);

}  // namespace lockstep::cpu
