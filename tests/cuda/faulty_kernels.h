#pragma once

#include "ops/cuda/kernels/kernel.h"

// Kernels with the faults that hardware punishes, or forgives only by luck.
namespace lockstep::test {

struct FaultyArgs {
  float* data;
  int count;
};

// Each takes blocks of 64 threads.
extern const cuda::Kernel<FaultyArgs> kWriteOnePast;
extern const cuda::Kernel<FaultyArgs> kWritePastSharedMemory;
extern const cuda::Kernel<FaultyArgs> kMisalignedVector;
extern const cuda::Kernel<FaultyArgs> kDivergentBarrier;
extern const cuda::Kernel<FaultyArgs> kDivergentShuffle;
// data[t] = 63 - t, through shared memory. It has its barrier only if `count` is not zero.
extern const cuda::Kernel<FaultyArgs> kReverse;

}  // namespace lockstep::test
