#include "ops/cpu/linear/avx512.h"
#include "ops/cpu/linear/kernel_table.h"

namespace lockstep::cpu {
namespace {

struct Avx512Bf16 : Avx512 {
  static Floats DotPairs(Bits w, Bits x, Floats sum) {
    return _mm512_dpbf16_ps(sum, As<__m512bh>(w), As<__m512bh>(x));
  }
};

}  // namespace

Kernels Avx512Bf16Kernels() {
  Kernels kernels = Avx512VnniKernels();
  UseFloats<Avx512Bf16, Format::kBFloat16, true>(kernels);
  UseFloats<Avx512Bf16, Format::kFp8, true>(kernels);
  return kernels;
}

}  // namespace lockstep::cpu
