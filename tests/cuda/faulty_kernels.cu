#include "cuda/faulty_kernels.h"

#include "ops/cuda/kernels/device.cuh"

namespace lockstep::test {
namespace {

using cuda::Thread;

struct Values {
  float at[64];
};

__global__ void WriteOnePast(const FaultyArgs* args) {
  if (Thread().x <= args->count) args->data[Thread().x] = 0;
}

__global__ void WritePastSharedMemory(const FaultyArgs* args) {
  cuda::SharedBeyond<Values>()[Thread().x - args->count] = 0;
}

__global__ void MisalignedVector(const FaultyArgs* args) {
  *reinterpret_cast<float4*>(args->data + 1) = {1, 2, 3, 4};
}

__global__ void DivergentBarrier(const FaultyArgs* args) {
  if (Thread().x < args->count) __syncthreads();
}

__global__ void DivergentShuffle(const FaultyArgs* args) {
  if (Thread().x < args->count) args->data[0] = cuda::FoldLanes(1);
}

__global__ void Reverse(const FaultyArgs* args) {
  cuda::Shared<Values>().at[Thread().x] = static_cast<float>(Thread().x);
  if (args->count != 0) __syncthreads();
  args->data[Thread().x] = cuda::Shared<Values>().at[63 - Thread().x];
}

}  // namespace

const cuda::Kernel<FaultyArgs> kWriteOnePast{"WriteOnePast", WriteOnePast};
const cuda::Kernel<FaultyArgs> kWritePastSharedMemory{"WritePastSharedMemory",
                                                      WritePastSharedMemory, sizeof(Values)};
const cuda::Kernel<FaultyArgs> kMisalignedVector{"MisalignedVector", MisalignedVector};
const cuda::Kernel<FaultyArgs> kDivergentBarrier{"DivergentBarrier", DivergentBarrier};
const cuda::Kernel<FaultyArgs> kDivergentShuffle{"DivergentShuffle", DivergentShuffle};
const cuda::Kernel<FaultyArgs> kReverse{"Reverse", Reverse, sizeof(Values)};

}  // namespace lockstep::test
