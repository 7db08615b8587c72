#include <immintrin.h>

#include "ops/integer_quantizer.h"

namespace lockstep::recipe {
namespace {

struct Avx2 {
  using Floats = float __attribute__((vector_size(32)));
  using Ints = IntsOf<Floats>;
  using Halves = std::uint16_t __attribute__((vector_size(16)));

  static Ints ToFloat16(Floats x) {
    return reinterpret_cast<Ints>(
        _mm256_cvtepu16_epi32(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)));
  }
  static Floats FromFloat16(Ints bits) {
    return _mm256_cvtph_ps(reinterpret_cast<__m128i>(__builtin_convertvector(bits, Halves)));
  }
};

}  // namespace

constinit const Quantizers kAvx2Quantizers = IntegerQuantizer<Avx2>::Table();

}  // namespace lockstep::recipe
