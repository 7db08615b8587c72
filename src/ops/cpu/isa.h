#pragma once

#include <string_view>
#include <vector>

namespace lockstep::cpu {

// A set of kernels. All give the same bits; kScalar defines them.
enum class Isa {
  kScalar,
  kAvx2,        // With FMA and F16C.
  kAvx512,      // F, BW, DQ and VL.
  kAvx512Vnni,  // The same, and VNNI.
  kAvx512Bf16,  // The same, and VNNI and BF16.
  kNeon,
  kNeonDot,  // With SDOT.
};

std::string_view NameOf(Isa isa);

// Those that this CPU can run, from the plainest to the fastest.
std::vector<Isa> SupportedIsas();

// The fastest one, or the fastest of the family that $LOCKSTEP_ISA names. Throws ConfigError if
// that is unknown or the CPU lacks it.
Isa ChooseIsa();

}  // namespace lockstep::cpu
