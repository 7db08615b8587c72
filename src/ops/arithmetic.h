#pragma once

#include <array>
#include <cstddef>

namespace lockstep {

// A named set of recipes (docs/internals/arithmetic.md). Each has its own bits and fingerprint.
enum class Arithmetic {
  kPortable,  // Any CPU or GPU computes it.
  kAmpere,    // The tensor cores of sm_80 to sm_89.
  kHopper,    // The tensor cores of sm_90 and later.
};

constexpr const char* NameOf(Arithmetic arithmetic) {
  constexpr std::array kNames{"portable", "ampere", "hopper"};
  return kNames.at(static_cast<std::size_t>(arithmetic));
}

}  // namespace lockstep
