#pragma once

// Stands in for the compiler's header: SIMDe, and what it lacks or does not do exactly.

#include <cmath>
#include <cstdint>

#define SIMDE_NO_NATIVE
#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512/blend.h>
#include <simde/x86/avx512/cmp.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/mul.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/storeu.h>

#include "ops/dtype.h"

// SIMDe's rounds twice.
inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) {
  for (int i = 0; i < 16; ++i) c[i] = std::fma(a[i], b[i], c[i]);
  return c;
}

inline __m512i _mm512_maskz_cvtepu16_epi32(std::uint16_t mask, __m256i x) {
  const auto halves = reinterpret_cast<std::uint16_t __attribute__((vector_size(32)))>(x);
  std::uint32_t __attribute__((vector_size(64))) wide{};
  for (int i = 0; i < 16; ++i) wide[i] = (mask >> i & 1) != 0 ? halves[i] : 0;
  return reinterpret_cast<__m512i>(wide);
}

inline __m512 _mm512_maskz_cvtph_ps(std::uint16_t mask, __m256i x) {
  const auto halves = reinterpret_cast<std::uint16_t __attribute__((vector_size(32)))>(x);
  __m512 wide{};
  for (int i = 0; i < 16; ++i) {
    wide[i] = (mask >> i & 1) != 0 ? lockstep::Float16ToFloat(halves[i]) : 0;
  }
  return wide;
}
