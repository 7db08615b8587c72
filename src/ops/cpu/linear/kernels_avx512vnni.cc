#include "ops/cpu/linear/avx512.h"
#include "ops/cpu/linear/kernel_table.h"

namespace lockstep::cpu {
namespace {

struct Avx512Vnni : Avx512 {
  static constexpr bool kSignedCodes = false;

  static Bits DotBytes(Bits w, Bits x, Bits sum) {
    return As<Bits>(_mm512_dpbusd_epi32(As<__m512i>(sum), As<__m512i>(w), As<__m512i>(x)));
  }
};

}  // namespace

Kernels Avx512VnniKernels() {
  Kernels kernels = Avx512Kernels();
  UseIntegers<Avx512Vnni, ByteDot<Avx512Vnni>, ByteDot<Avx512Vnni>>(kernels);
  return kernels;
}

}  // namespace lockstep::cpu
