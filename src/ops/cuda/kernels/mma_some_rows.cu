// Products for a batch of streams. Blocks are still small enough to fill the card, and read each
// weight once for 32 rows.

#include "ops/cuda/kernels/mma_products.cuh"

namespace lockstep::cuda {
namespace {

struct SomeRows {
  static constexpr int kOutputs = 64;
  static constexpr int kRows = 32;
  static constexpr int kWarps = 4;
  static constexpr int kRowWarps = 1;
  static constexpr int kStageChunks = 2;
  static constexpr int kCodeRowWarps = 1;
  static constexpr int kCodeStageChunks = 2;
  static constexpr int kRingKiB = 72;
  static constexpr int kResidentBlocks = 3;
  static constexpr int kLeastFill = 33;
};

}  // namespace

const MmaKernels kMmaForSomeRows = MmaKernelsOf<SomeRows>("MultiplySomeRows");

}  // namespace lockstep::cuda
