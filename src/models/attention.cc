#include "models/attention.h"

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include <fmt/core.h>

namespace lockstep {
namespace {

std::optional<CacheScaling> LoadCacheScaling(WeightLoader& loader, const std::string& module,
                                             const AttentionShape& shape, const HeadSplit& split) {
  const std::optional<CacheScales> scales = loader.ReadCacheScales(module, shape.kv_heads);
  if (!scales) return std::nullopt;
  const auto spread = [&](const std::vector<float>& factors, int heads, IndexRange held) {
    std::vector<float> columns;
    for (const float factor : factors) {
      columns.insert(columns.end(), heads / shape.kv_heads * shape.head_dim, factor);
    }
    return loader.MakeVector(columns, {held.Times(shape.head_dim)});
  };
  const auto inverse = [](std::vector<float> factors) {
    for (float& factor : factors) factor = 1 / factor;
    return factors;
  };
  CacheScaling scaling;
  scaling.key = spread(inverse(scales->keys), shape.kv_heads, split.groups);
  scaling.value = spread(inverse(scales->values), shape.kv_heads, split.groups);
  scaling.query = spread(scales->keys, shape.heads, split.heads);
  scaling.result = spread(scales->values, shape.heads, split.heads);
  return scaling;
}

// Turns projected keys and values into what the cache is to store.
void PrepareForCache(const Pass& pass, const AttentionWeights& w, Matrix k, Matrix v) {
  if (w.key_norm) Normalize(pass.ops, *w.key_norm, k, k);
  pass.ops.Rotate(pass.angles, w.head_dim, k);
  if (!w.scaling) return;
  pass.ops.Scale(w.scaling->key, k);
  pass.ops.Scale(w.scaling->value, v);
}

}  // namespace

AttentionShape ReadAttentionShape(const Config& config, int hidden,
                                  std::optional<int> default_head_dim) {
  constexpr int kMaxHeads = 1024;
  constexpr int kMaxHeadDim = KvShape::kMaxHeadDim;
  const int heads = config.Int("num_attention_heads", 1, kMaxHeads);
  const int kv_heads = config.FindInt("num_key_value_heads", 1, kMaxHeads).value_or(heads);
  if (heads % kv_heads != 0) {
    config.Refuse("num_key_value_heads", fmt::format("it must divide the {} query heads", heads));
  }
  const int head_dim = config.FindInt("head_dim", 1, kMaxHeadDim)
                           .value_or(default_head_dim.value_or(hidden / heads));
  if (head_dim == 0 || head_dim % 2 != 0 || head_dim > kMaxHeadDim) {
    config.Refuse(config.Spelling({"head_dim", "num_attention_heads"}),
                  fmt::format("a head's width, here {}, must be even and from 2 to {}", head_dim,
                              kMaxHeadDim));
  }
  return {heads, kv_heads, head_dim};
}

AttentionWeights LoadAttention(WeightLoader& loader, const std::string& module, int hidden,
                               const AttentionOptions& options) {
  const AttentionShape& shape = options.shape;
  const int head_dim = shape.head_dim;
  const HeadSplit split = SplitHeads(loader.shard(), shape.heads, shape.kv_heads, head_dim);
  const auto load = [&](const char* name, int heads, IndexRange held) {
    return LoadLinear(loader, module + name, heads * head_dim, hidden, options.qkv_bias,
                      WeightRole::kLayer, {held.Times(head_dim)});
  };
  AttentionWeights w{.results = split.columns};
  if (options.gated) {
    const InterleavedMatrix both{
        module + ".q_proj", hidden, shape.heads, {head_dim, head_dim}, options.qkv_bias};
    w.query = both.Load(loader, {0}, WeightRole::kLayer, {split.columns.local()});
    w.gate = both.Load(loader, {1}, WeightRole::kLayer, {split.columns.local()});
  } else {
    w.query = load(".q_proj", shape.heads, split.heads);
  }
  w.key = load(".k_proj", shape.kv_heads, split.groups);
  w.value = load(".v_proj", shape.kv_heads, split.groups);
  if (options.qk_norm) {
    w.query_norm = LoadNorm(loader, module + ".q_norm", head_dim, *options.qk_norm);
    w.key_norm = LoadNorm(loader, module + ".k_norm", head_dim, *options.qk_norm);
  }
  if (options.sinks) w.sinks = loader.LoadVector(module + ".sinks", shape.heads, 0, {split.heads});
  w.scaling = LoadCacheScaling(loader, module, shape, split);
  w.head_dim = head_dim;
  w.group = options.place.group;
  w.spec = {.layer = options.place.layer,
            .scale = static_cast<float>(1 / std::sqrt(head_dim)),
            .window = options.window};
  return w;
}

std::int64_t ScratchWidth(const AttentionWeights& w) {
  return (w.gate ? 2 : 1) * Scratch::Width(w.query.outputs()) + 2 * Scratch::Width(w.key.outputs());
}

void Mix(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch, Matrix out) {
  const Matrix q = scratch.Take(h.rows, w.query.outputs());
  const Matrix k = scratch.Take(h.rows, w.key.outputs());
  const Matrix v = scratch.Take(h.rows, w.value.outputs());
  const Matrix gate = scratch.Take(h.rows, w.gate ? q.cols : 0);
  std::array<Projection, 4> products{w.query.Into(q), w.key.Into(k), w.value.Into(v)};
  if (w.gate) products[3] = w.gate->Into(gate);
  pass.ops.Linear(h, std::span(products).first(w.gate ? 4 : 3));
  if (w.query_norm) Normalize(pass.ops, *w.query_norm, q, q);
  pass.ops.Rotate(pass.angles, w.head_dim, q);
  if (w.scaling) pass.ops.Scale(w.scaling->query, q);
  PrepareForCache(pass, w, k, v);

  AttentionSpec spec = w.spec;
  if (w.sinks) spec.sinks = &*w.sinks;
  pass.ops.Attention(q, k, v, pass.input.sequences[w.group], spec, *pass.memory.cache, out);
  if (w.scaling) pass.ops.Scale(w.scaling->result, out);
  if (w.gate) pass.ops.SigmoidGate(gate, out, out);
}

void StoreKeysAndValues(const Pass& pass, const AttentionWeights& w, Matrix h, Scratch scratch) {
  const Matrix k = scratch.Take(h.rows, w.key.outputs());
  const Matrix v = scratch.Take(h.rows, w.value.outputs());
  pass.ops.Linear(h, std::array{w.key.Into(k), w.value.Into(v)});
  PrepareForCache(pass, w, k, v);
  pass.ops.StoreKv(k, v, pass.input.sequences[w.group], w.spec.layer, *pass.memory.cache);
}

}  // namespace lockstep
