#include <immintrin.h>

#include "ops/cpu/linear/kernel_table.h"

namespace lockstep::cpu {
namespace {

struct Avx2 : Lanes<32> {
  static constexpr int kVectors = 2;
  static constexpr int kFloatRows = 6;
  static constexpr int kIntegerRows = 6;

  // Given the intrinsic, GCC picks forms that overwrite a factor, and ends up spilling sums.
  static Floats Fma(Floats a, Floats b, Floats c) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
    return c;
  }
  // With the mask in a register, GCC no longer finds room for six rows' sums.
  static Bits UpperHalves(Bits x) {
    static constexpr Bits kMask = Bits{} + 0xFFFF0000;
    asm("vpand %1, %0, %0" : "+x"(x) : "m"(kMask));
    return x;
  }
  static Floats FromFloat16(Halves halves) { return _mm256_cvtph_ps(As<__m128i>(halves)); }
  static Ints LoadInt8(const void* p) { return As<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(p))); }
  static Bits LoadUint16(const void* p) {
    return As<Bits>(_mm256_cvtepu16_epi32(Load<__m128i>(p)));
  }
  static Bits Lookup(const std::int8_t* table, Bits indices) {
    return As<Bits>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(Load<__m128i>(table)),
                                        As<__m256i>(indices)));
  }
  static Bits MaddBytes(Bits w, Bits x) {
    return As<Bits>(_mm256_maddubs_epi16(As<__m256i>(w), As<__m256i>(x)));
  }
  static Bits MaddWords(Bits w, Bits x) {
    return As<Bits>(_mm256_madd_epi16(As<__m256i>(w), As<__m256i>(x)));
  }
};

// With the ones in a register, six rows' sums would not fit. GCC puts them there, and shuffles the
// sums from one register to the next.
struct Avx2PairDot : PairDot<Avx2> {
  static Bits Add(Bits sum, Bits w, const std::int8_t* x) {
    static constexpr Avx2::Words kOnes = Avx2::Words{} + 1;
    Bits products = Avx2::MaddBytes(w, Four<Avx2>(x));
    asm("vpmaddwd %2, %1, %1\n\tvpaddd %1, %0, %0" : "+x"(sum), "+x"(products) : "m"(kOnes));
    return sum;
  }
};

}  // namespace

Kernels Avx2Kernels() { return KernelsOf<Avx2, Avx2PairDot, WordDot<Avx2>>(); }

}  // namespace lockstep::cpu
