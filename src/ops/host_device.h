#pragma once

// Marks a part of a recipe that CUDA kernels call too. A constexpr function needs no mark.
#ifdef __CUDACC__
#define LOCKSTEP_HOST_DEVICE __host__ __device__
#else
#define LOCKSTEP_HOST_DEVICE
#endif
