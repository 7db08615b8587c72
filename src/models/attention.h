#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "models/layer_parts.h"
#include "models/pass.h"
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

// Where a layer's keys and values are: in which group's blocks, and at which layer of those.
struct CachePlace {
  int group = 0;
  int layer = 0;
};

struct AttentionOptions {
  AttentionShape shape;
  bool qkv_bias = false;
  bool out_bias = false;
  std::optional<NormOptions> qk_norm;  // If set, each query and key head is normalised.
  bool gated = false;                  // Each head of q_proj is followed by a gate for its output.
  bool sinks = false;
  std::optional<int> window;  // As in AttentionSpec.
  CachePlace place;
};

// Applies a checkpoint's scales for an FP8 cache, which then holds k / k_scale and v / v_scale.
// Each vector has a factor for every column of this rank's heads.
struct CacheScaling {
  Vector key;     // 1 / k_scale
  Vector value;   // 1 / v_scale
  Vector query;   // k_scale, which restores the scores.
  Vector result;  // v_scale, which restores the weighted sum of the values.
};

// Grouped-query attention with rotary positions, up to its output projection. It has this rank's
// heads.
struct AttentionWeights {
  LinearWeights query;
  LinearWeights key;
  LinearWeights value;
  std::optional<NormWeights> query_norm;
  std::optional<NormWeights> key_norm;
  std::optional<LinearWeights> gate;
  std::optional<Vector> sinks;
  std::optional<CacheScaling> scaling;
  Split results;
  int head_dim = 0;
  int group = 0;
  AttentionSpec spec;  // All but the sinks.
};

AttentionWeights LoadAttention(WeightLoader& loader, const std::string& module, int hidden,
                               const AttentionOptions& options);

// The floats of scratch that Mix takes for each row.
std::int64_t ScratchWidth(const AttentionWeights& w);

// `h` is [rows, hidden] and `out` [rows, w.results.local().count]. Writes the rows' keys and
// values.
void Mix(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch, Matrix out);

// Stores the rows' keys and values without attending, for rows whose result nothing needs.
void StoreKeysAndValues(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch);

}  // namespace lockstep
