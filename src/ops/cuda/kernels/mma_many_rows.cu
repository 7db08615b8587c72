// Products for prompts, which wait for the tensor cores. Two blocks fit a multiprocessor of an
// A100, so one multiplies while the other waits or stores. Square warps read the least shared
// memory, but for codes each warp takes all rows, so that a block decodes each weight once.

#include "ops/cuda/kernels/mma_products.cuh"

namespace lockstep::cuda {
namespace {

struct ManyRows {
  static constexpr int kOutputs = 128;
  static constexpr int kRows = 128;
  static constexpr int kWarps = 4;
  static constexpr int kRowWarps = 2;
  static constexpr int kStageChunks = 1;
  static constexpr int kCodeRowWarps = 1;
  static constexpr int kCodeStageChunks = 1;
  static constexpr int kRingKiB = 80;
  static constexpr int kResidentBlocks = 2;
  static constexpr int kLeastFill = 75;
};

}  // namespace

const MmaKernels kMmaForManyRows = MmaKernelsOf<ManyRows>("MultiplyManyRows");

}  // namespace lockstep::cuda
