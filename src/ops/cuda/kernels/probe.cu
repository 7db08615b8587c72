#include "ops/cuda/kernels/probe.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/float_mma.cuh"

namespace lockstep::cuda {
namespace {

__global__ void ProbeTensorCores(const ProbeArgs* args) {
  ProbeTile& tile = args->tiles[Block().x];
  const int g = Thread().x / 4;
  const int t = Thread().x % 4;
  const auto pair = [&](const std::uint16_t* row, int half) {
    return row[8 * half + 2 * t] | std::uint32_t{row[8 * half + 2 * t + 1]} << 16;
  };
  const std::uint32_t a[4] = {pair(tile.a[g], 0), pair(tile.a[g + 8], 0), pair(tile.a[g], 1),
                              pair(tile.a[g + 8], 1)};
  const std::uint32_t b[2] = {pair(tile.b[g], 0), pair(tile.b[g], 1)};
  float sums[4];
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] = tile.sums[g + i / 2 * 8][2 * t + i % 2];
  if (args->dtype == DType::kFloat16) {
    ptx::MultiplyInWarp<DType::kFloat16>(a, b, sums);
  } else {
    ptx::MultiplyInWarp<DType::kBFloat16>(a, b, sums);
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) tile.sums[g + i / 2 * 8][2 * t + i % 2] = sums[i];
}

}  // namespace

const Kernel<ProbeArgs> kProbeTensorCores{"ProbeTensorCores", ProbeTensorCores};

}  // namespace lockstep::cuda
