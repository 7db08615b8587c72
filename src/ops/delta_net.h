#pragma once

#include "base/ids.h"
#include "ops/causal_conv.h"
#include "ops/state_span.h"
#include "ops/tensor.h"

// Gated DeltaNet (Yang, Kautz and Hatamizadeh, arXiv 2412.06464). For each row and value head:
//
//   q, k, v = SiLU(a causal convolution of each channel of qkv)
//   q = l2(q) / sqrt(key_dim)     k = l2(k)
//   alpha = exp(-exp(a_log) softplus(a + dt_bias))     beta = sigmoid(b)
//   S = alpha S     S += k (beta (v - S^T k))^T     out = S^T q
//
// A sequence's state is every head's S, and the last conv_width - 1 rows of qkv.
namespace lockstep {

struct DeltaNetShape {
  static constexpr int kMaxHeadDim = 256;
  static constexpr int kMaxConvWidth = CausalConvShape::kMaxWidth;

  int key_heads = 0;
  int value_heads = 0;  // A multiple of key_heads. Neighbours share a key head.
  int key_dim = 0;
  int value_dim = 0;
  int conv_width = 0;

  // The columns of qkv: all queries, then all keys, then all values.
  int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }

  // Each value head keeps its own copy of the past queries and keys, so that it waits for no other.
  int FloatsPerHead() const {
    return key_dim * RoundUp(value_dim, 16) +
           RoundUp((conv_width - 1) * (2 * key_dim + value_dim), 16);
  }
  // The size of one sequence's state, whose layout is the back end's own.
  int StateFloats() const { return value_heads * FloatsPerHead(); }
};

struct DeltaNetSpec {
  DeltaNetShape shape;
  Vector conv;   // [conv_width, channels], the oldest row's taps first: a checkpoint's, transposed.
  Vector a_log;  // [value_heads]
  Vector dt_bias;  // [value_heads]
};

// The projections of a layer's input. They are only read.
struct DeltaNetInput {
  Matrix qkv;  // [rows, channels]
  Matrix a;    // [rows, value_heads]
  Matrix b;    // [rows, value_heads]
};

}  // namespace lockstep
