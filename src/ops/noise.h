#pragma once

#include <cstdint>

#include "ops/host_device.h"

// The random bits from which math::GumbelNoise makes a token's noise.
namespace lockstep {

// Philox4x32-10 (Salmon et al., 2011) of the counter (index, position, 0, 0).
LOCKSTEP_HOST_DEVICE inline void Philox(int index, int position, std::uint64_t seed,
                                        std::uint32_t (&words)[4]) {
  words[0] = index;
  words[1] = position;
  words[2] = words[3] = 0;
#ifdef __CUDA_ARCH__
#pragma unroll
#endif
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{words[0]} * 0xD2511F53;
    const std::uint64_t second = std::uint64_t{words[2]} * 0xCD9E8D57;
    words[0] = static_cast<std::uint32_t>(second >> 32) ^ words[1] ^
               (static_cast<std::uint32_t>(seed) + round * 0x9E3779B9);
    words[1] = static_cast<std::uint32_t>(second);
    words[2] = static_cast<std::uint32_t>(first >> 32) ^ words[3] ^
               (static_cast<std::uint32_t>(seed >> 32) + round * 0xBB67AE85);
    words[3] = static_cast<std::uint32_t>(first);
  }
}

LOCKSTEP_HOST_DEVICE inline std::uint32_t RandomBits(int token, int position, std::uint64_t seed) {
  std::uint32_t words[4];
  Philox(token / 64 * 16 + token % 16, position, seed, words);
  const int word = token / 16 % 4;
  const std::uint32_t low = word % 2 == 0 ? words[0] : words[1];
  const std::uint32_t high = word % 2 == 0 ? words[2] : words[3];
  return word < 2 ? low : high;
}

}  // namespace lockstep
