#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "checkpoint/config.h"
#include "models/indexer.h"
#include "models/layer_parts.h"
#include "models/mixer.h"

namespace lockstep {

struct AttentionShape {
  int heads = 0;
  int kv_heads = 0;  // Divides `heads`.
  int head_dim = 0;
};

// Without a "head_dim" in the config or a default, the heads share `hidden`. Throws ConfigError.
AttentionShape ReadAttentionShape(const Config& config, int hidden,
                                  std::optional<int> default_head_dim);

// The attention's module within its layer, and the modules within that.
struct AttentionNames {
  std::string module = "self_attn";
  std::string query = "q_proj";
  std::string key = "k_proj";
  std::string value = "v_proj";
  std::string fused;  // If not empty, this one matrix has the rows of those three in turn.
  std::string output = "o_proj";
  std::string query_norm = "q_norm";
  std::string key_norm = "k_norm";
  std::string value_norm = "v_norm";
  std::string sinks = "sinks";  // A tensor, and not a module.
};

// A gate that multiplies the heads' results. It is a function of a projection of the input.
struct AttentionGate {
  // If empty, each head of the query's projection is followed by a gate for each of its columns.
  std::string module;
  Elementwise::Kind function = Elementwise::Kind::kSigmoid;
  bool per_head = false;  // The module has one output for each head, and not for each column.
};

// Describes grouped-query attention.
struct AttentionOptions {
  AttentionShape shape;
  std::optional<RopeSpec> rope;  // If unset, queries and keys are not rotated.
  std::optional<int> window;     // As in AttentionSpec.
  std::optional<double> scale;   // Multiplies the scores. The default is 1 / sqrt(head_dim).
  bool causal = true;            // As in AttentionSpec.
  bool qkv_bias = false;
  bool out_bias = false;
  std::optional<NormOptions> qk_norm;      // If set, each query and key head is normalised.
  bool qk_norm_across_heads = false;       // That norm takes all heads as one vector.
  std::optional<NormOptions> value_norm;   // If set, each value head is normalised.
  bool values_from_keys = false;           // The keys' projection serves the values too.
  std::optional<RopeGrowth> query_growth;  // Multiplies the queries. Whole heads must rotate.
  std::optional<AttentionGate> gate;
  bool sinks = false;
  // RoPE pairs neighbouring dimensions. This excludes a fused matrix, a gate within the query, a
  // norm across heads, and values from keys.
  bool interleaved_rope = false;
  std::optional<float> value_scale;  // Multiplies the values.
  // If set, it has no keys or values, but reads those of the layer with this index. It can run only
  // after BorrowCache.
  std::optional<int> cache_owner;
  std::optional<int> inputs;  // The width of its input, if that is not the residual stream's.
  std::optional<IndexerOptions> indexer;  // It needs `rope`, and excludes a window.
  AttentionNames names;

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

// Lets `reader`, which was loaded with a `cache_owner`, attend through the cache of `owner`. That
// must have the same heads of keys, see at least as far back, and outlive it.
void BorrowCache(WeightLoader& loader, const Mixer& owner, Mixer& reader);

}  // namespace lockstep
