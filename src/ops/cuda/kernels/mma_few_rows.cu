// Products for decoding and verifying one stream, which wait for memory. A sum cannot be split, so
// only narrow blocks spread a weight over the whole card, and each keeps a deep ring in flight.

#include "ops/cuda/kernels/mma_products.cuh"

namespace lockstep::cuda {
namespace {

struct FewRows {
  static constexpr int kOutputs = 32;
  static constexpr int kRows = 8;
  static constexpr int kWarps = 2;
  static constexpr int kRowWarps = 1;
  static constexpr int kStageChunks = 2;
  static constexpr int kCodeRowWarps = 1;
  static constexpr int kCodeStageChunks = 4;
  static constexpr int kRingKiB = 54;
  static constexpr int kResidentBlocks = 4;
  static constexpr int kLeastFill = 0;
};

}  // namespace

const MmaKernels kMmaForFewRows = MmaKernelsOf<FewRows>("MultiplyFewRows");

}  // namespace lockstep::cuda
