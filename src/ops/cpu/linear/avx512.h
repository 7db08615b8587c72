#pragma once

#include <immintrin.h>

#include "ops/cpu/linear/lanes.h"

namespace lockstep::cpu {
namespace {

// The unmasked forms of some intrinsics make GCC 12 warn about its own header (GCC bug 105593).
struct Avx512 : Lanes<64> {
  static constexpr int kVectors = 2;
  static constexpr int kFloatRows = 8;
  static constexpr int kIntegerRows = 8;
  static constexpr std::uint16_t kAll = 0xFFFF;

  static Floats Fma(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
  static Floats FromFloat16(Halves halves) {
    return _mm512_maskz_cvtph_ps(kAll, As<__m256i>(halves));
  }
  static Ints LoadInt8(const void* p) {
    return As<Ints>(_mm512_maskz_cvtepi8_epi32(kAll, Load<__m128i>(p)));
  }
  static Bits LoadUint16(const void* p) {
    return As<Bits>(_mm512_maskz_cvtepu16_epi32(kAll, Load<__m256i>(p)));
  }
  static Bits Lookup(const std::int8_t* table, Bits indices) {
    return As<Bits>(_mm512_shuffle_epi8(_mm512_maskz_broadcast_i32x4(kAll, Load<__m128i>(table)),
                                        As<__m512i>(indices)));
  }
  static Bits MaddBytes(Bits w, Bits x) {
    return As<Bits>(_mm512_maddubs_epi16(As<__m512i>(w), As<__m512i>(x)));
  }
  static Bits MaddWords(Bits w, Bits x) {
    return As<Bits>(_mm512_madd_epi16(As<__m512i>(w), As<__m512i>(x)));
  }
};

}  // namespace
}  // namespace lockstep::cpu
