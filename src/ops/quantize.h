#pragma once

#include <cstdint>
#include <span>

// Quantisation at load. Each function writes a byte for each weight and a scale for each group,
// which is not finite if a weight is not. Every machine runs the same arithmetic here, so all get
// the same codes.
namespace lockstep::recipe {

// Both take `groups` groups of 32 weights, and write float16 scales.
struct Quantizers {
  using Function = void (*)(const float* weights, int groups, std::uint8_t* codes,
                            std::uint8_t* scales);

  // Codes are those of the weights' Hadamard transform (hadamard.h), biased by 128.
  Function to_int8;
  // Codes are biased by 8. A scale has either sign, and is chosen to keep the squared error small.
  Function to_int4;
};

extern const Quantizers kPortableQuantizers;
extern const Quantizers kAvx2Quantizers;  // Only on x86-64.

// One group, of a multiple of 32 weights. Codes are E4M3. Returns the scale, a bfloat16.
std::uint16_t QuantizeToFp8(std::span<const float> weights, std::uint8_t* codes);

}  // namespace lockstep::recipe
