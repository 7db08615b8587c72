#pragma once

#include "ops/cuda/kernels/selection.cuh"
#include "ops/noise.h"

// Gumbel-max sampling among some tokens of a row, by one block.
namespace lockstep::cuda {

// Above math::GumbelNoise(bits), with room for rounding: the noise is at most -log(u), and each
// leading zero of `bits` halves the least that u can be.
__device__ inline float NoiseBound(std::uint32_t bits) {
  return static_cast<float>(__clz(static_cast<int>(bits)) + 1) * 0.6932F + 0.01F;
}

__device__ inline Winner Better(Winner a, Winner b) {
  return a.score > b.score || (a.score == b.score && a.token < b.token) ? a : b;
}

// The best of all threads' winners.
__device__ inline Winner Settle(Winner own, SelectionShared& shared) {
  const Key score = Greatest(own.score, shared);
  return {score, TokenOf(Greatest(own.score == score ? kTokenMask - own.token : 0, shared))};
}

// This thread's part of a draw, for Settle. `for_each(least, body)` must call `body(token, value,
// bits)` for those of its tokens that noise could lift to `least`, and may for others. The row's
// best value is zero, so a token that cannot beat even that is no winner.
//
// Logarithms in float64 are slow, so only the token with the best bound takes them, and then those
// whose bound reaches its score.
template <typename ForEach>
__device__ Winner Draw(SelectionShared& shared, const ForEach& for_each) {
  constexpr float kLeastNoise = -3.25F;
  const auto score_of = [](float value, std::uint32_t bits) {
    const auto score = std::bit_cast<Key>(value + math::GumbelNoise(bits) + 0.0);
    return score >> 63 != 0 ? ~score : score | Key{1} << 63;
  };

  Key own = 0;
  float own_value = 0;
  std::uint32_t own_bits = 0;
  for_each(kLeastNoise, [&](int token, float value, std::uint32_t bits) {
    const float bound = value + NoiseBound(bits);
    if (bound < kLeastNoise || KeyOf(bound, token) < own) return;
    own = KeyOf(bound, token);
    own_value = value;
    own_bits = bits;
  });
  const Key leader = Greatest(own, shared);
  if (leader == 0) return {};
  Winner winner{Greatest(own == leader ? score_of(own_value, own_bits) : 0, shared),
                TokenOf(leader)};

  const auto least = static_cast<float>(
      std::bit_cast<double>(winner.score >> 63 != 0 ? winner.score << 1 >> 1 : ~winner.score));
  if (own == 0 || ValueOf(own) < least) return winner;
  for_each(least, [&](int token, float value, std::uint32_t bits) {
    if (token == TokenOf(leader) || value + NoiseBound(bits) < least) return;
    winner = Better(winner, {score_of(value, bits), token});
  });
  return winner;
}

}  // namespace lockstep::cuda
