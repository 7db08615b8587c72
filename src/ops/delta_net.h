#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/ids.h"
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

struct StateShape {
  static constexpr int kMaxHeadDim = 256;
  static constexpr int kMaxConvWidth = 8;

  int layers = 0;
  int key_heads = 0;
  int value_heads = 0;  // A multiple of key_heads. Neighbours share a key head.
  int key_dim = 0;
  int value_dim = 0;
  int conv_width = 0;

  // Of qkv: all queries, then all keys, then all values.
  int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }

  // Each value head keeps its own copy of the past queries and keys, so that it waits for no other.
  int FloatsPerHead() const {
    return key_dim * RoundUp(value_dim, 16) +
           RoundUp((conv_width - 1) * (2 * key_dim + value_dim), 16);
  }
  std::int64_t BytesPerSlot() const {
    return std::int64_t{sizeof(float)} * layers * value_heads * FloatsPerHead();
  }
};

// Recurrent state on the device, in numbered slots that each have room for every layer. It does not
// know which slots are in use.
class StatePool {
 public:
  virtual ~StatePool() = default;

  // Fills a slot with NaN in every layer, so that a test can show that nothing reads it.
  virtual void Poison(int slot) = 0;
};

struct DeltaNetSpec {
  int layer = 0;  // Of the pool.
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

// Copy the state to `slot` as it is after `rows` of a span's rows.
struct Snapshot {
  int rows = 0;
  int slot = 0;
};

// Consecutive tokens of one sequence. A slot that one span of a call writes, no other may use.
struct StateSpan {
  int first_row = 0;  // In the matrices. Rows outside every span are not touched.
  int rows = 0;
  int drafts = 0;           // So many of the last rows are computed, but change no slot.
  std::optional<int> from;  // The slot to start from, usually `slot`. If unset, the state is zero.
  int slot = 0;             // Receives the state before the first draft.
  std::span<const Snapshot> snapshots;  // Ascending from 1, and none past the first draft.
};

}  // namespace lockstep
