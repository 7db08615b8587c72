#pragma once

#include <cstdint>
#include <span>

// Quantisation at load, a group at a time. Each function writes a byte for each weight and returns
// the bits of the group's scale, which is not finite if a weight is not. Every machine runs the
// same arithmetic here, so all get the same codes.
namespace lockstep::recipe {

// Codes are those of the weights' Hadamard transform (hadamard.h), biased by 128. The scale is a
// float16.
std::uint16_t QuantizeToInt8(std::span<const float, 32> original, std::uint8_t* codes);

// Codes are biased by 8. The scale is a float16 of either sign, chosen to keep the squared error
// small.
std::uint16_t QuantizeToInt4(std::span<const float, 32> weights, std::uint8_t* codes);

// Codes are E4M3. The scale is a bfloat16. Takes a multiple of 32 weights.
std::uint16_t QuantizeToFp8(std::span<const float> weights, std::uint8_t* codes);

}  // namespace lockstep::recipe
