#include "ops/cpu/linear/kernel_table.h"
#include "ops/cpu/linear/neon.h"

namespace lockstep::cpu {
namespace {

struct NeonDot : Neon {
  static Bits DotBytes(Bits w, Bits x, Bits sum) {
    return As<Bits>(vdotq_s32(As<int32x4_t>(sum), As<int8x16_t>(w), As<int8x16_t>(x)));
  }
};

}  // namespace

Kernels NeonDotKernels() {
  Kernels kernels = NeonKernels();
  UseIntegers<NeonDot, ByteDot<NeonDot>, ByteDot<NeonDot>>(kernels);
  return kernels;
}

}  // namespace lockstep::cpu
