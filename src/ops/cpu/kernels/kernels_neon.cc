#include <arm_neon.h>

#include "ops/cpu/kernels/recipes.h"

namespace lockstep::cpu {
namespace {

struct Neon {
  using Float = float32x4_t;
  using Bits = uint32x4_t;
  using Halves = uint16x4_t;
  static constexpr int kAccumulators = 5;

  static Float Load(const float* from) { return vld1q_f32(from); }
  static void Store(Float x, float* to) { vst1q_f32(to, x); }
  static Float Splat(float x) { return vdupq_n_f32(x); }
  static Float Fma(Float a, Float b, Float c) { return vfmaq_f32(c, a, b); }
  static unsigned AtLeast(Float a, Float b) {
    return vaddvq_u32(vcgeq_f32(a, b) & Bits{1, 2, 4, 8});
  }

  static Float ToFloat(Bits x) { return vcvtq_f32_u32(x); }
  static Bits Truncate(Float x) { return vcvtq_u32_f32(x); }

  static Bits MultiplyHigh(Bits a, std::uint32_t b) {
    return vuzp2q_u32(vreinterpretq_u32_u64(vmull_n_u32(vget_low_u32(a), b)),
                      vreinterpretq_u32_u64(vmull_high_n_u32(a, b)));
  }

  static Halves LoadBytes(const std::byte* from) {
    std::uint32_t bytes = 0;
    std::memcpy(&bytes, from, sizeof(bytes));
    return vget_low_u16(vmovl_u8(vcreate_u8(bytes)));
  }
  static Float FromBFloat16(Halves x) { return vreinterpretq_f32_u32(vshll_n_u16(x, 16)); }
  static Float FromFloat16(Halves x) { return vcvt_f32_f16(vreinterpret_f16_u16(x)); }
};

}  // namespace

constinit const VectorKernels kNeonVectorKernels = CompileRecipes<Neon>();

}  // namespace lockstep::cpu
