#include <immintrin.h>

#include "ops/cpu/kernels/recipes.h"

namespace lockstep::cpu {
namespace {

// The masked intrinsics compile to the same code as the plain ones, for which GCC 12 reports an
// uninitialised variable in its own header (GCC bug 105593).
struct Avx512 {
  using Float = float __attribute__((vector_size(64)));
  using Bits = std::uint32_t __attribute__((vector_size(64)));
  using Halves = std::uint16_t __attribute__((vector_size(32)));
  using Pairs = std::uint64_t __attribute__((vector_size(64)));
  static constexpr int kAccumulators = 24;

  static Float Load(const float* from) { return _mm512_loadu_ps(from); }
  static void Store(Float x, float* to) { _mm512_storeu_ps(to, x); }
  static Float Splat(float x) { return _mm512_set1_ps(x); }
  static Float Fma(Float a, Float b, Float c) { return _mm512_fmadd_ps(a, b, c); }
  static unsigned AtLeast(Float a, Float b) { return _mm512_cmp_ps_mask(a, b, _CMP_GE_OQ); }

  static Float ToFloat(Bits x) { return __builtin_convertvector(x, Float); }
  static Bits Truncate(Float x) { return __builtin_convertvector(x, Bits); }

  static Bits MultiplyHigh(Bits a, std::uint32_t b) {
    const auto multiply = [b](Pairs x) {
      return _mm512_maskz_mul_epu32(0xFF, reinterpret_cast<__m512i>(x), _mm512_set1_epi64(b));
    };
    const Pairs even = reinterpret_cast<Pairs>(multiply(reinterpret_cast<Pairs>(a))) >> 32;
    const __m512i odd = multiply(reinterpret_cast<Pairs>(a) >> 32);
    return reinterpret_cast<Bits>(
        _mm512_mask_blend_epi32(0xAAAA, reinterpret_cast<__m512i>(even), odd));
  }

  static Halves LoadBytes(const std::byte* from) {
    return reinterpret_cast<Halves>(
        _mm256_cvtepu8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(from))));
  }
  static Float FromBFloat16(Halves x) {
    const __m512i wide = _mm512_maskz_cvtepu16_epi32(0xFFFF, reinterpret_cast<__m256i>(x));
    return reinterpret_cast<Float>(reinterpret_cast<Bits>(wide) << 16);
  }
  static Float FromFloat16(Halves x) {
    return _mm512_maskz_cvtph_ps(0xFFFF, reinterpret_cast<__m256i>(x));
  }
};

}  // namespace

constinit const VectorKernels kAvx512VectorKernels = CompileRecipes<Avx512>();

}  // namespace lockstep::cpu
