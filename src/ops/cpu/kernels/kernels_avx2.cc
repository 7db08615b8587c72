#include <immintrin.h>

#include "ops/cpu/kernels/recipes.h"

namespace lockstep::cpu {
namespace {

struct Avx2 {
  using Float = float __attribute__((vector_size(32)));
  using Bits = std::uint32_t __attribute__((vector_size(32)));
  using Halves = std::uint16_t __attribute__((vector_size(16)));
  static constexpr int kAccumulators = 6;

  static Float Load(const float* from) { return _mm256_loadu_ps(from); }
  static void Store(Float x, float* to) { _mm256_storeu_ps(to, x); }
  static Float Splat(float x) { return _mm256_set1_ps(x); }
  static Float Fma(Float a, Float b, Float c) { return _mm256_fmadd_ps(a, b, c); }
  // Given the intrinsic, GCC picks forms that overwrite a factor, and ends up spilling sums.
  static void Accumulate(Float a, Float b, Float& sum) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sum) : "x"(a), "x"(b));
  }
  static unsigned AtLeast(Float a, Float b) {
    return _mm256_movemask_ps(_mm256_cmp_ps(a, b, _CMP_GE_OQ));
  }

  static Float ToFloat(Bits x) { return _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(x)); }
  static Bits Truncate(Float x) { return reinterpret_cast<Bits>(_mm256_cvttps_epi32(x)); }

  static Bits MultiplyHigh(Bits a, std::uint32_t b) {
    const auto lanes = reinterpret_cast<__m256i>(a);
    const __m256i even = _mm256_mul_epu32(lanes, _mm256_set1_epi64x(b));
    const __m256i odd = _mm256_mul_epu32(_mm256_srli_epi64(lanes, 32), _mm256_set1_epi64x(b));
    return reinterpret_cast<Bits>(_mm256_blend_epi32(_mm256_srli_epi64(even, 32), odd, 0xAA));
  }

  static Halves LoadBytes(const std::byte* from) {
    return reinterpret_cast<Halves>(_mm_cvtepu8_epi16(_mm_loadu_si64(from)));
  }
  static Float FromBFloat16(Halves x) {
    // The broadcast is part of the load, which leaves one operation beside the multiplications.
    // The order stays in memory, since six queries' sums leave no register for it.
    static constexpr Bits kOrder{0x01008080, 0x03028080, 0x05048080, 0x07068080,
                                 0x09088080, 0x0B0A8080, 0x0D0C8080, 0x0F0E8080};
    Float wide = _mm256_castsi256_ps(_mm256_broadcastsi128_si256(reinterpret_cast<__m128i>(x)));
    asm("vpshufb %1, %0, %0" : "+x"(wide) : "m"(kOrder));
    return wide;
  }
  static Float FromFloat16(Halves x) { return _mm256_cvtph_ps(reinterpret_cast<__m128i>(x)); }
};

}  // namespace

constinit const VectorKernels kAvx2VectorKernels = CompileRecipes<Avx2>();

}  // namespace lockstep::cpu
