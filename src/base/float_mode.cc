#include "base/float_mode.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace lockstep {
namespace {

#if defined(__x86_64__)
constexpr std::uint32_t kNonstandard = 0xE040;  // MXCSR: FTZ, the rounding mode, DAZ.
std::uint32_t ReadMode() { return _mm_getcsr(); }
void WriteMode(std::uint32_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
constexpr std::uint32_t kNonstandard = 0x05C80000;  // FPCR: AHP, FZ, the rounding mode, FZ16.
std::uint32_t ReadMode() {
  std::uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return static_cast<std::uint32_t>(mode);
}
void WriteMode(std::uint32_t mode) { asm volatile("msr fpcr, %0" : : "r"(std::uint64_t{mode})); }
#else
#error "Lockstep runs on x86-64 and 64-bit Arm."
#endif

}  // namespace

StandardFloatMode::StandardFloatMode() : saved_(ReadMode()) {
  if ((saved_ & kNonstandard) != 0) WriteMode(saved_ & ~kNonstandard);
}

StandardFloatMode::~StandardFloatMode() {
  if ((saved_ & kNonstandard) != 0) WriteMode(saved_);
}

}  // namespace lockstep
