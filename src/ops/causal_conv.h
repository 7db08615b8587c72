#pragma once

#include <optional>

#include "base/ids.h"
#include "ops/state_span.h"
#include "ops/tensor.h"

// A short causal convolution of each channel along a sequence:
//
//   out[r][c] = bias[c] + the sum over taps t of taps[t][c] x[r - (width - 1 - t) dilation][c]
//
// Rows before a sequence's first are zero. Its state is the last past_rows() rows of x.
namespace lockstep {

struct CausalConvShape {
  static constexpr int kMaxWidth = 8;
  static constexpr int kMaxPastRows = 32;

  int channels = 0;
  int width = 0;
  int dilation = 1;

  constexpr int past_rows() const { return (width - 1) * dilation; }

  // The size of one sequence's state, in whole cache lines.
  constexpr int StateFloats() const { return RoundUp(past_rows() * channels, 16); }
};

struct CausalConvSpec {
  CausalConvShape shape;
  Vector taps;  // [width, channels], the oldest row's first: a checkpoint's, transposed.
  std::optional<Vector> bias;  // [channels]
  bool silu = false;           // Whether SiLU follows.
};

}  // namespace lockstep
