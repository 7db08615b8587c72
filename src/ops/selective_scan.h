#pragma once

#include <limits>

#include "base/ids.h"
#include "ops/state_span.h"
#include "ops/tensor.h"

// The recurrence of Mamba-2 (Dao and Gu, arXiv 2405.21060). For each row and head:
//
//   step = clamp(softplus(dt + dt_bias))     alpha = exp(-exp(a_log) step)
//   S = alpha S + b (step x)^T               out = S^T c + skip x
//
// A sequence's state is every head's S. This is Gated DeltaNet's recurrence without the delta rule:
// c is the query, b the key and x the value.
namespace lockstep {

struct ScanShape {
  static constexpr int kMaxDim = 256;  // For head_dim and state_size.
  static constexpr int kStateMultiple = 4;

  int groups = 0;
  int heads = 0;  // A multiple of `groups`. Neighbours share a group's b and c.
  int head_dim = 0;
  int state_size = 0;  // A multiple of kStateMultiple.

  int FloatsPerHead() const { return state_size * RoundUp(head_dim, 16); }
  // The size of one sequence's state, whose layout is the back end's own.
  int StateFloats() const { return heads * FloatsPerHead(); }
};

struct StepLimits {
  float least = 0;
  float most = std::numeric_limits<float>::infinity();

  // A NaN stays a NaN.
  constexpr double Clamp(double step) const {
    if (step < least) return least;
    return step > most ? most : step;
  }
};

struct ScanSpec {
  ScanShape shape;
  Vector a_log;    // [heads]
  Vector dt_bias;  // [heads]
  Vector skip;     // [heads]. The paper calls it D.
  StepLimits limits;
};

// These are only read.
struct ScanInput {
  Matrix x;   // [rows, heads * head_dim]
  Matrix b;   // [rows, groups * state_size]
  Matrix c;   // [rows, groups * state_size]
  Matrix dt;  // [rows, heads]
};

}  // namespace lockstep
