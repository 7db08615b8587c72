#pragma once

#include <arm_neon.h>

#include "ops/cpu/linear/lanes.h"

namespace lockstep::cpu {
namespace {

struct Neon : Lanes<16> {
  static constexpr int kVectors = 4;
  static constexpr int kFloatRows = 5;
  static constexpr int kIntegerRows = 4;
  static constexpr bool kSignedCodes = true;

  static Floats Fma(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
  static Floats FromFloat16(Halves halves) { return vcvt_f32_f16(As<float16x4_t>(halves)); }
  static Ints LoadInt8(const void* p) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(Load<std::uint32_t>(p)))));
  }
  static Bits LoadUint16(const void* p) { return vmovl_u16(Load<uint16x4_t>(p)); }
  static Bits Lookup(const std::int8_t* table, Bits indices) {
    return As<Bits>(vqtbl1q_s8(Load<int8x16_t>(table), As<uint8x16_t>(indices)));
  }
  // Activations stop at -127, so two products fit in a word.
  static Bits DotBytes(Bits w, Bits x, Bits sum) {
    const int16x8_t low = vmull_s8(vget_low_s8(As<int8x16_t>(w)), vget_low_s8(As<int8x16_t>(x)));
    const int16x8_t high = vmull_high_s8(As<int8x16_t>(w), As<int8x16_t>(x));
    return As<Bits>(vpadalq_s16(As<int32x4_t>(sum), vpaddq_s16(low, high)));
  }
};

}  // namespace
}  // namespace lockstep::cpu
