#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "models/layer_parts.h"
#include "models/scratch.h"

namespace lockstep {

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;  // Divides `heads`.
  int head_dim = 0;
};

// Without a "head_dim" in the config or a default, the heads share `hidden`. Throws ConfigError.
AttentionShape ReadAttentionShape(const Config& config, int hidden,
                                  std::optional<int> default_head_dim);

struct AttentionOptions {
  int hidden = 0;
  AttentionShape shape;
  bool bias = false;                     // Of the queries, keys and values.
  std::optional<float> qk_norm_epsilon;  // If set, each query and key head is normalised.
};

// Grouped-query attention with rotary positions, up to its output projection.
struct AttentionWeights {
  LinearWeights query;
  LinearWeights key;
  LinearWeights value;
  std::optional<NormWeights> query_norm;
  std::optional<NormWeights> key_norm;
  int head_dim = 0;
  AttentionSpec spec;
};

AttentionWeights LoadAttention(WeightLoader& loader, const std::string& module,
                               const AttentionOptions& options, int cache_layer);

// The floats of scratch that Mix takes for each row.
std::int64_t ScratchWidth(const AttentionWeights& w);

// `h` is [rows, hidden] and `out` [rows, heads * head_dim]. Writes the rows' keys and values.
void Mix(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch, Matrix out);

}  // namespace lockstep
