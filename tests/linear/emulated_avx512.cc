#include "emulated_avx512.h"

#include <immintrin.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/fmadd.h>
#include <simde/x86/avx512/madd.h>
#include <simde/x86/avx512/maddubs.h>
#include <simde/x86/avx512/shuffle.h>

// Ordinary intrinsics only: an inline function of the library that was compiled here, for AVX2,
// could replace everybody's copy.
namespace {

template <typename Half>
union Wide {
  Half halves[2];
  __m512 floats;
  __m512i ints;
};

// What SIMDe lacks, from Intel's descriptions.

__m512 WidenFloat16(__m256i x) {
  return Wide<__v8sf>{
      {_mm256_cvtph_ps(_mm256_castsi256_si128(x)), _mm256_cvtph_ps(_mm256_extracti128_si256(x, 1))}}
      .floats;
}

__m512i WidenInt8(__m128i x) {
  return Wide<__v4di>{{_mm256_cvtepi8_epi32(x), _mm256_cvtepi8_epi32(_mm_srli_si128(x, 8))}}.ints;
}

__m512i WidenUint16(__m256i x) {
  return Wide<__v4di>{{_mm256_cvtepu16_epi32(_mm256_castsi256_si128(x)),
                       _mm256_cvtepu16_epi32(_mm256_extracti128_si256(x, 1))}}
      .ints;
}

__m256 FlushDenormals(__m256 x) {
  const auto bits = reinterpret_cast<__v8su>(x);
  return reinterpret_cast<__m256>((bits & 0x7F800000) == 0 ? bits & 0x80000000 : bits);
}

// vdpbf16ps: a fused step for the odd elements, then one for the even. Denormals count as zero, in
// operands and results. SIMDe's version keeps them and rounds differently.
__m512 DotBFloat16(__m512 sum, __m512i a, __m512i b) {
  Wide<__v8sf> result{.floats = sum};
  for (int half = 0; half < 2; ++half) {
    const __v8su x = Wide<__v8su>{.ints = a}.halves[half];
    const __v8su y = Wide<__v8su>{.ints = b}.halves[half];
    for (int shift = 0; shift <= 16; shift += 16) {
      result.halves[half] = FlushDenormals(
          _mm256_fmadd_ps(FlushDenormals(reinterpret_cast<__m256>(x << shift & 0xFFFF0000)),
                          FlushDenormals(reinterpret_cast<__m256>(y << shift & 0xFFFF0000)),
                          FlushDenormals(result.halves[half])));
    }
  }
  return result.floats;
}

}  // namespace

// Without AVX-512, Clang would pass each bfloat16 through a function that libgcc 12 lacks.
#define __m512bh __m512i
#define _mm512_dpbf16_ps DotBFloat16
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_fmadd_ps simde_mm512_fmadd_ps
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_maddubs_epi16 simde_mm512_maddubs_epi16
#define _mm512_maskz_broadcast_i32x4 simde_mm512_maskz_broadcast_i32x4
#define _mm512_maskz_cvtepi8_epi32(mask, x) simde_mm512_maskz_mov_epi32(mask, WidenInt8(x))
#define _mm512_maskz_cvtepu16_epi32(mask, x) simde_mm512_maskz_mov_epi32(mask, WidenUint16(x))
#define _mm512_maskz_cvtph_ps(mask, x) simde_mm512_maskz_mov_ps(mask, WidenFloat16(x))
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8

#define Avx512Kernels EmulatedAvx512Kernels
#define Avx512VnniKernels EmulatedAvx512VnniKernels
#define Avx512Bf16Kernels EmulatedAvx512Bf16Kernels

// NOLINTBEGIN(bugprone-suspicious-include)
#include "ops/cpu/linear/kernels_avx512.cc"
#include "ops/cpu/linear/kernels_avx512bf16.cc"
#include "ops/cpu/linear/kernels_avx512vnni.cc"
// NOLINTEND(bugprone-suspicious-include)
