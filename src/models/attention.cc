#include "models/attention.h"

#include <array>
#include <cmath>
#include <span>
#include <vector>

#include <fmt/core.h>

namespace lockstep {
namespace {

// Applies a checkpoint's scales for an FP8 cache, which then holds k / k_scale and v / v_scale.
// Each vector has a factor for every column of this rank's heads.
struct CacheScaling {
  Vector key;     // 1 / k_scale
  Vector value;   // 1 / v_scale, times the options' value_scale.
  Vector query;   // k_scale, which restores the scores.
  Vector result;  // v_scale, which restores the weighted sum of the values.
};

std::optional<CacheScaling> LoadCacheScaling(WeightLoader& loader, const std::string& module,
                                             const AttentionOptions& options,
                                             const HeadSplit& split) {
  const AttentionShape& shape = options.shape;
  std::optional<CacheScales> scales = loader.ReadCacheScales(module, shape.kv_heads);
  if (!scales && !options.value_scale) return std::nullopt;
  if (!scales) scales = {std::vector(shape.kv_heads, 1.0F), std::vector(shape.kv_heads, 1.0F)};
  const auto spread = [&](const std::vector<float>& factors, int heads, IndexRange local) {
    std::vector<float> columns;
    for (const float factor : factors) {
      columns.insert(columns.end(), heads / shape.kv_heads * shape.head_dim, factor);
    }
    return loader.MakeVector(columns, {local.Times(shape.head_dim)});
  };
  const auto inverse = [](std::vector<float> factors, float numerator = 1) {
    for (float& factor : factors) factor = numerator / factor;
    return factors;
  };
  CacheScaling scaling;
  scaling.key = spread(inverse(scales->keys), shape.kv_heads, split.groups);
  scaling.value = spread(inverse(scales->values, options.value_scale.value_or(1)), shape.kv_heads,
                         split.groups);
  scaling.query = spread(scales->keys, shape.heads, split.heads);
  scaling.result = spread(scales->values, shape.heads, split.heads);
  return scaling;
}

// Ops::Rotate pairs dimensions that lie `pairs` apart. Scores do not depend on the order of a
// head's dimensions, so queries and keys whose pairs are neighbours are loaded in this order
// instead.
std::vector<int> PairsApart(int heads, int head_dim, int pairs) {
  std::vector<int> rows;
  for (int head = 0; head < heads; ++head) {
    for (int i = 0; i < head_dim; ++i) {
      rows.push_back(head * head_dim + (i < 2 * pairs ? i % pairs * 2 + i / pairs : i));
    }
  }
  return rows;
}

struct SelfAttention final : Mixer {
  std::int64_t ScratchWidth() const override {
    return (gate ? 2 : 1) * Scratch::Width(query.outputs()) + 2 * Scratch::Width(key.outputs());
  }

  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    Ops& ops = context.ops;
    const Matrix q = scratch.Take(h.rows, query.outputs());
    const Matrix k = scratch.Take(h.rows, key.outputs());
    const Matrix v = scratch.Take(h.rows, value.outputs());
    const Matrix g = scratch.Take(h.rows, gate ? q.cols : 0);
    std::array<Projection, 4> products{query.Into(q), key.Into(k), value.Into(v)};
    if (gate) products[3] = gate->Into(g);
    ops.Linear(h, std::span(products).first(gate ? 4 : 3));

    AttentionSpec spec = Spec(context);
    if (gate) spec.gate = g;
    ops.Attention(q, k, v, *context.plans[kv->group], spec, out);
  }

  void Store(const ForwardContext& context, Matrix h, Scratch scratch) const {
    const Matrix k = scratch.Take(h.rows, key.outputs());
    const Matrix v = scratch.Take(h.rows, value.outputs());
    context.ops.Linear(h, std::array{key.Into(k), value.Into(v)});
    context.ops.StoreKv(k, v, *context.plans[kv->group], Spec(context));
  }

  AttentionSpec Spec(const ForwardContext& context) const {
    AttentionSpec spec{.layer = kv->layer,
                       .scale = scale,
                       .window = kv->window,
                       .sinks = sinks ? &*sinks : nullptr,
                       .first_position = kv->first_position,
                       .causal = causal};
    if (query_norm) spec.query = {&query_norm->gain, query_norm->epsilon};
    if (key_norm) spec.key = {&key_norm->gain, key_norm->epsilon};
    if (rope) spec.query.angles = spec.key.angles = rope->Angles(context);
    if (scaling) {
      spec.query.factors = &scaling->query;
      spec.key.factors = &scaling->key;
      spec.value.factors = &scaling->value;
      spec.result_factors = &scaling->result;
    }
    return spec;
  }

  LinearWeights query;
  LinearWeights key;
  LinearWeights value;
  std::optional<NormWeights> query_norm;
  std::optional<NormWeights> key_norm;
  std::optional<LinearWeights> gate;
  std::optional<Vector> sinks;
  std::optional<CacheScaling> scaling;
  float scale = 1;
  bool causal = true;
};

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

std::unique_ptr<Mixer> AttentionOptions::Load(WeightLoader& loader, const std::string& layer,
                                              int hidden) const {
  const std::string module = Submodule(layer, names.module);
  const int width = inputs.value_or(hidden);
  const int head_dim = shape.head_dim;
  const HeadSplit split = SplitHeads(loader.shard(), shape.heads, shape.kv_heads, head_dim);
  const auto load = [&](const std::string& name, int heads, IndexRange local) {
    return LoadLinear(loader, Submodule(module, name), heads * head_dim, width, qkv_bias,
                      WeightRole::kLayer, {local.Times(head_dim)});
  };
  const int interleaved_pairs = interleaved_rope && rope ? Count(rope->frequencies) : 0;
  const auto load_rotated = [&](const std::string& name, int heads, IndexRange local) {
    if (interleaved_pairs == 0) return load(name, heads, local);
    return LoadLinearRows(loader, Submodule(module, name), heads * head_dim, width, qkv_bias,
                          PairsApart(heads, head_dim, interleaved_pairs), WeightRole::kLayer,
                          {local.Times(head_dim)});
  };
  const auto load_norm = [&](const std::string& name) {
    const std::string norm = Submodule(module, name);
    if (interleaved_pairs == 0) return LoadNorm(loader, norm, head_dim, qk_norm.value());
    return LoadReorderedNorm(loader, norm, PairsApart(1, head_dim, interleaved_pairs),
                             qk_norm.value());
  };
  auto w = std::make_unique<SelfAttention>();
  if (gated) {
    const InterleavedMatrix both{
        Submodule(module, names.query), width, shape.heads, {head_dim, head_dim}, qkv_bias};
    w->query = both.Load(loader, {0}, WeightRole::kLayer, {split.columns.local()});
    w->gate = both.Load(loader, {1}, WeightRole::kLayer, {split.columns.local()});
  } else {
    w->query = load_rotated(names.query, shape.heads, split.heads);
  }
  w->key = load_rotated(names.key, shape.kv_heads, split.groups);
  w->value = load(names.value, shape.kv_heads, split.groups);
  if (qk_norm) {
    w->query_norm = load_norm(names.query_norm);
    w->key_norm = load_norm(names.key_norm);
  }
  if (sinks)
    w->sinks = loader.LoadVector(Submodule(module, names.sinks), shape.heads, 0, {split.heads});
  w->scaling = LoadCacheScaling(loader, module, *this, split);
  w->scale = static_cast<float>(scale.value_or(1 / std::sqrt(head_dim)));
  w->causal = causal;
  w->results = split.columns;
  w->output = LoadSplitLinear(loader, Submodule(module, names.output), hidden,
                              shape.heads * head_dim, out_bias);
  if (rope) w->rope = RopeClaim{*rope};
  w->kv = KvClaim{
      .shape = {.kv_heads = split.groups.count, .head_dim = head_dim, .dtype = loader.kv_dtype()},
      .all_kv_heads = shape.kv_heads,
      .window = window};
  return w;
}

void StoreKeysAndValues(const ForwardContext& context, const Mixer& mixer, Matrix h,
                        Scratch scratch) {
  dynamic_cast<const SelfAttention&>(mixer).Store(context, h, scratch);
}

}  // namespace lockstep
