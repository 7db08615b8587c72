#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "models/layer_parts.h"
#include "models/mixer.h"

namespace lockstep {

// The part of a sparse attention that chooses the keys which each row sees (ops/key_choice.h). It
// uses the rotary embedding and the cache of that attention, its `owner`. Every rank has all of it,
// and so makes the same choice without an exchange.
struct Indexer {
  // The floats of scratch that Store and Choose take for each row, with the choice itself.
  std::int64_t ScratchWidth() const;

  // Stores the index keys of `h`, without choosing.
  void Store(const ForwardContext& context, const Mixer& owner, Matrix h, Scratch scratch) const;

  // Stores them too, and returns AttentionSpec::chosen, in memory that it takes from `scratch`. The
  // queries are made from `query_input`.
  Matrix Choose(const ForwardContext& context, const Mixer& owner, Matrix h, Matrix query_input,
                Scratch& scratch) const;

  LinearWeights query;
  LinearWeights key;
  std::optional<LinearWeights> head_weights;
  std::optional<NormWeights> query_norm;
  NormWeights key_norm;
  std::optional<Vector> key_bias;  // If set, that norm is a LayerNorm.
  int top_k = 0;                   // It counts groups of positions.
};

struct IndexerOptions {
  static constexpr int kMaxBudget = 1 << 16;

  enum class Kind {
    kDeepSeek,  // The heads have weights, and the keys a LayerNorm.
    kQwen,      // One matrix makes queries and keys, and both have an RMS norm.
  };

  Kind kind = Kind::kDeepSeek;
  int heads = 0;
  int dim = 0;
  int budget = 0;  // The most positions that it chooses.
  int pool = 1;    // As in IndexShape. It divides `budget`.
  NormOptions norm;
  bool interleaved_rope = false;  // RoPE pairs neighbouring dimensions.
  bool shared = false;            // Whether later layers use its choice too.

  // Loads the indexer of the attention in `module`, and adds to `owner`'s claim of a cache. Throws
  // ConfigError.
  Indexer Load(WeightLoader& loader, const std::string& module, int hidden, int query_inputs,
               Mixer& owner) const;
};

}  // namespace lockstep
