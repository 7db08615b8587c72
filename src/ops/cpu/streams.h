#pragma once

#include "base/thread_pool.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/tensor.h"

// The operations on several residual streams. They keep the contracts of their namesakes in Ops.
namespace lockstep::cpu {

void MixStreams(ThreadPool& pool, const RowKernels& kernels, Matrix gates, Matrix x, Matrix out);
void AddToStreams(ThreadPool& pool, const RowKernels& kernels, Matrix y, Matrix weights, Matrix x);
void MatchStreams(ThreadPool& pool, const RowKernels& kernels, Matrix a, Matrix b, Matrix out);

}  // namespace lockstep::cpu
