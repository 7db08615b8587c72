#include "models/attention.h"

#include <cmath>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "models/self_attention.h"

namespace lockstep {
namespace {

// Repeats each head's factor so that together they fill `columns`, and keeps the `local` ones.
Vector SpreadOverColumns(WeightLoader& loader, const std::vector<float>& factors, int columns,
                         IndexRange local) {
  std::vector<float> spread;
  for (const float factor : factors) spread.insert(spread.end(), columns / Count(factors), factor);
  return loader.MakeVector(spread, {local});
}

// Returns the part of the scaling that reading the cache needs.
CacheScaling ScalingOfQueries(WeightLoader& loader, const CacheScales& scales,
                              const Split& queries) {
  return {.scales = scales,
          .query = SpreadOverColumns(loader, scales.keys, queries.total(), queries.local()),
          .result = SpreadOverColumns(loader, scales.values, queries.total(), queries.local())};
}

std::optional<CacheScaling> LoadCacheScaling(WeightLoader& loader, const std::string& module,
                                             const AttentionOptions& options,
                                             const HeadSplit& split) {
  const AttentionShape& shape = options.shape;
  std::optional<CacheScales> scales = loader.ReadCacheScales(module, shape.kv_heads);
  if (!scales && !options.value_scale) return std::nullopt;
  if (!scales) scales = {std::vector(shape.kv_heads, 1.0F), std::vector(shape.kv_heads, 1.0F)};
  const auto inverse = [&](std::vector<float> factors, float numerator) {
    for (float& factor : factors) factor = numerator / factor;
    return SpreadOverColumns(loader, factors, shape.kv_heads * shape.head_dim,
                             split.groups.Times(shape.head_dim));
  };
  // The fingerprint covers these vectors in this order.
  Vector key = inverse(scales->keys, 1);
  Vector value = inverse(scales->values, options.value_scale.value_or(1));
  CacheScaling scaling = ScalingOfQueries(loader, *scales, split.columns);
  scaling.key = std::move(key);
  scaling.value = std::move(value);
  return scaling;
}

// Of the ranks that share a head of keys, the last contributes it.
Split SplitKeyColumns(const AttentionShape& shape, const Split& queries) {
  const int group_width = shape.heads / shape.kv_heads * shape.head_dim;
  std::vector<int> bounds;
  for (const int bound : queries.bounds()) bounds.push_back(bound / group_width * shape.head_dim);
  return {queries.shard(), std::move(bounds), shape.head_dim};
}

// Loads this rank's heads of the attention in `module`, whose input is `inputs` wide.
class AttentionLoader {
 public:
  AttentionLoader(WeightLoader& loader, const AttentionOptions& options, std::string module,
                  int inputs)
      : loader_(loader),
        options_(options),
        shape_(options.shape),
        module_(std::move(module)),
        inputs_(inputs),
        split_(SplitHeads(loader.shard(), shape_.heads, shape_.kv_heads, shape_.head_dim)),
        interleaved_pairs_(
            options.interleaved_rope && options.rope ? Count(options.rope->frequencies) : 0) {}

  const HeadSplit& split() const { return split_; }

  void LoadProjections(SelfAttention& w) const {
    const AttentionNames& names = options_.names;
    const std::optional<AttentionGate>& gate = options_.gate;
    if (gate && gate->module.empty()) {
      const InterleavedMatrix both{Submodule(module_, names.query),
                                   inputs_,
                                   shape_.heads,
                                   {shape_.head_dim, shape_.head_dim},
                                   options_.qkv_bias};
      w.query.projection = both.Load(loader_, {0}, WeightRole::kLayer, {split_.columns.local()});
      w.gate = both.Load(loader_, {1}, WeightRole::kLayer, {split_.columns.local()});
    } else {
      w.query.projection = LoadRotated(names.query, 0, shape_.heads, split_.heads);
    }
    if (options_.cache_owner) {
      // Checkpoints keep these from before their layers shared a cache.
      for (const std::string* name : {&names.key, &names.value, &names.key_norm}) {
        loader_.SkipMatrix(Submodule(module_, *name));
      }
    } else {
      w.key.projection = LoadRotated(names.key, shape_.heads, shape_.kv_heads, split_.groups);
      if (!options_.values_from_keys) {
        w.value.projection =
            LoadHeads(names.value, shape_.heads + shape_.kv_heads, shape_.kv_heads, split_.groups);
      }
    }
    if (!gate) return;
    w.gate_function = {gate->function};
    if (gate->module.empty()) return;
    const int each = gate->per_head ? 1 : shape_.head_dim;
    w.gate = LoadLinear(loader_, Submodule(module_, gate->module), shape_.heads * each, inputs_,
                        false, WeightRole::kLayer, {split_.heads.Times(each)});
  }

  void LoadNorms(SelfAttention& w) const {
    const AttentionNames& names = options_.names;
    if (const std::optional<NormOptions>& norm = options_.qk_norm) {
      w.query.norm = LoadRotatedNorm(names.query_norm, shape_.heads, *norm);
      if (options_.cache_owner) return;
      w.key.norm = LoadRotatedNorm(names.key_norm, shape_.kv_heads, *norm);
      if (options_.qk_norm_across_heads) {
        w.query.across = split_.columns;
        w.key.across = SplitKeyColumns(shape_, split_.columns);
      }
    }
    if (const std::optional<NormOptions>& norm = options_.value_norm) {
      w.value.norm =
          LoadNorm(loader_, Submodule(module_, names.value_norm), shape_.head_dim, *norm);
    }
  }

 private:
  // In a fused matrix, `first` heads come before these.
  LinearWeights LoadHeads(const std::string& name, int first, int heads, IndexRange local) const {
    const std::string& fused = options_.names.fused;
    if (!fused.empty()) {
      local.first += first;
      heads = shape_.heads + 2 * shape_.kv_heads;
    }
    return LoadLinear(loader_, Submodule(module_, fused.empty() ? name : fused),
                      heads * shape_.head_dim, inputs_, options_.qkv_bias, WeightRole::kLayer,
                      {local.Times(shape_.head_dim)});
  }

  LinearWeights LoadRotated(const std::string& name, int first, int heads, IndexRange local) const {
    if (interleaved_pairs_ == 0) return LoadHeads(name, first, heads, local);
    const int head_dim = shape_.head_dim;
    return LoadLinearRows(loader_, Submodule(module_, name), heads * head_dim, inputs_,
                          options_.qkv_bias, PairsApart(heads, head_dim, interleaved_pairs_),
                          WeightRole::kLayer, {local.Times(head_dim)});
  }

  NormWeights LoadRotatedNorm(const std::string& name, int heads, const NormOptions& norm) const {
    const std::string module = Submodule(module_, name);
    const int size = (options_.qk_norm_across_heads ? heads : 1) * shape_.head_dim;
    if (interleaved_pairs_ == 0) return LoadNorm(loader_, module, size, norm);
    return LoadReorderedNorm(loader_, module, PairsApart(1, size, interleaved_pairs_), norm);
  }

  WeightLoader& loader_;
  const AttentionOptions& options_;
  AttentionShape shape_;
  std::string module_;
  int inputs_;
  HeadSplit split_;
  int interleaved_pairs_;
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
  const int head_dim = shape.head_dim;
  const AttentionLoader heads(loader, *this, module, inputs.value_or(hidden));
  const HeadSplit& split = heads.split();
  auto w = std::make_unique<SelfAttention>();
  heads.LoadProjections(*w);
  heads.LoadNorms(*w);
  if (sinks)
    w->sinks = loader.LoadVector(Submodule(module, names.sinks), shape.heads, 0, {split.heads});
  if (!cache_owner) w->scaling = LoadCacheScaling(loader, module, *this, split);
  w->window = window;
  w->scale = static_cast<float>(scale.value_or(1 / std::sqrt(head_dim)));
  w->causal = causal;
  w->results = split.columns;
  w->output = LoadSplitLinear(loader, Submodule(module, names.output), hidden,
                              shape.heads * head_dim, out_bias);
  if (rope) w->rope = RopeClaim{*rope};
  if (query_growth) {
    CHECK(rope && rope->angles() == head_dim, "only whole heads that rotate can grow");
    w->query_rope = RopeClaim{{rope->frequencies, rope->magnitude, *query_growth}};
  }
  if (cache_owner) return w;
  w->kv = KvClaim{
      .shape = {.kv_heads = split.groups.count, .head_dim = head_dim, .dtype = loader.kv_dtype()},
      .all_kv_heads = shape.kv_heads,
      .window = window};
  if (indexer) w->indexer = indexer->Load(loader, module, hidden, hidden, *w);
  return w;
}

void BorrowCache(WeightLoader& loader, const Mixer& owner, Mixer& reader) {
  const auto& from = dynamic_cast<const SelfAttention&>(owner);
  auto& w = dynamic_cast<SelfAttention&>(reader);
  w.borrowed = &from.kv.value();
  if (from.scaling) w.scaling = ScalingOfQueries(loader, from.scaling->scales, w.results);
}

}  // namespace lockstep
