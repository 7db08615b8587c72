#include "models/latent_attention.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <vector>

namespace lockstep {
namespace {

// A matrix with no gaps between its rows, so that it can also be read with a row for each head.
struct HeadMatrix {
  HeadMatrix(Scratch& scratch, int rows, int heads, int dim)
      : by_token(scratch.Take(rows, heads * dim)) {
    by_token.stride = by_token.cols;
    by_head = {by_token.data, rows * heads, dim, dim};
  }

  Matrix by_token;  // [rows, heads * dim]
  Matrix by_head;   // [rows * heads, dim]
};

// Applies a checkpoint's scale for an FP8 cache. As in vLLM, the keys' scale serves all of an
// entry.
struct LatentScaling {
  Vector key;     // 1 / k_scale, for each column of an entry.
  Vector result;  // k_scale, for each column of a latent.
};

// Every rank has the two projections to latents and a whole cache, and its own heads of the rest.
struct LatentAttention final : Mixer {
  int heads() const { return Count(absorbed_keys); }
  int latent() const { return kv.value().shape.latent; }
  int entry() const { return kv.value().shape.head_dim; }
  int rotated() const { return entry() - latent(); }

  std::int64_t ScratchWidth() const override {
    const std::int64_t queries =
        Scratch::Width(query.outputs()) + Scratch::Width(rotary_query.outputs());
    const std::int64_t attended =
        Scratch::Width(heads() * latent()) + Scratch::Width(results.local().count);
    return Scratch::Width(entry()) + 2 * Scratch::Width(query.inputs()) +
           (indexer ? indexer->ScratchWidth() : 0) + Scratch::Width(heads() * entry()) +
           std::max(queries, attended);
  }

  void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const override {
    Ops& ops = context.ops;
    const Matrix k = scratch.Take(h.rows, entry());
    const Matrix query_input = ProjectLatents(ops, h, k, scratch);
    FinishEntries(context, k);
    AttentionSpec spec = Spec();
    if (indexer) spec.chosen = indexer->Choose(context, *this, h, query_input, scratch);
    if (reuses_choice) spec.chosen = context.chosen;

    const HeadMatrix q(scratch, h.rows, heads(), entry());
    MakeQueries(context, query_input, scratch, q);
    const HeadMatrix attended(scratch, h.rows, heads(), latent());
    ops.Attention(q.by_token, k, {}, *context.plans[kv.value().group], spec, attended.by_token);
    if (scaling) ops.Scale(scaling->result, attended.by_head);
    const HeadMatrix values(scratch, h.rows, heads(), out.cols / heads());
    ops.LinearHeads(attended.by_head, absorbed_values, values.by_head);
    ops.Copy(values.by_token, out);
  }

  void Store(const ForwardContext& context, Matrix h, Scratch scratch) const override {
    const Matrix k = scratch.Take(h.rows, entry());
    context.ops.Linear(h, std::array{to_entry.Into(k)});
    FinishEntries(context, k);
    context.ops.StoreKv(k, {}, *context.plans[kv.value().group], Spec());
    if (indexer) indexer->Store(context, *this, h, scratch);
  }

  // Writes the raw entries of the cache to `k`, and returns what the queries are made from.
  Matrix ProjectLatents(Ops& ops, Matrix h, Matrix k, Scratch& scratch) const {
    if (!to_query_latent) {
      ops.Linear(h, std::array{to_entry.Into(k)});
      return h;
    }
    const Matrix raw = scratch.Take(h.rows, query.inputs());
    const Matrix normed = scratch.Take(h.rows, raw.cols, ops.operand_type());
    ops.Linear(h, std::array{to_entry.Into(k), to_query_latent->Into(raw)});
    Normalize(ops, query_norm, raw, normed);
    return normed;
  }

  void FinishEntries(const ForwardContext& context, Matrix k) const {
    Ops& ops = context.ops;
    Normalize(ops, latent_norm, k.Cols(0, latent()), k.Cols(0, latent()));
    ops.Rotate(rope.value().Angles(context), rotated(), k.Cols(latent(), rotated()));
    if (scaling) ops.Scale(scaling->key, k);
  }

  void MakeQueries(const ForwardContext& context, Matrix input, Scratch scratch,
                   const HeadMatrix& q) const {
    Ops& ops = context.ops;
    const HeadMatrix plain(scratch, input.rows, heads(), query.outputs() / heads());
    const HeadMatrix rotary(scratch, input.rows, heads(), rotated());
    ops.Linear(input, std::array{query.Into(plain.by_token), rotary_query.Into(rotary.by_token)});
    ops.Rotate(rope.value().Angles(context), rotated(), rotary.by_token);
    ops.LinearHeads(plain.by_head, absorbed_keys, q.by_head.Cols(0, latent()));
    ops.Copy(rotary.by_head, q.by_head.Cols(latent(), rotated()));
    if (query_rope) ops.Multiply(query_rope->Angles(context).Cols(0, 1), q.by_token, q.by_token);
  }

  AttentionSpec Spec() const {
    return {.layer = kv.value().layer, .scale = scale, .first_position = kv.value().first_position};
  }

  LinearWeights to_entry;
  NormWeights latent_norm;
  std::optional<LinearWeights> to_query_latent;
  NormWeights query_norm;
  LinearWeights query;  // The part of each head that does not rotate.
  LinearWeights rotary_query;
  std::vector<std::unique_ptr<Weight>> absorbed_keys;  // K_i^T, for each of this rank's heads.
  std::vector<std::unique_ptr<Weight>> absorbed_values;
  std::optional<Indexer> indexer;
  bool reuses_choice = false;
  std::optional<LatentScaling> scaling;
  float scale = 1;
};

// The order in which the rotary rows of one head are loaded, counted from `first`.
std::vector<int> RotaryRows(const LatentAttentionOptions& options, int first) {
  const int pairs = Count(options.rope.frequencies);
  std::vector<int> rows = PairsApart(1, 2 * pairs, options.interleaved_rope ? pairs : 0);
  for (int& row : rows) row += first;
  return rows;
}

void LoadLatentEntries(WeightLoader& loader, const std::string& module, int hidden,
                       const LatentAttentionOptions& options, LatentAttention& w) {
  std::vector<int> rows(options.latent);
  std::iota(rows.begin(), rows.end(), 0);
  for (const int row : RotaryRows(options, options.latent)) rows.push_back(row);
  w.to_entry = LoadLinearRows(loader, module + ".kv_a_proj_with_mqa", Count(rows), hidden,
                              options.has_bias, rows, WeightRole::kLayer, {});
  w.latent_norm = LoadNorm(loader, module + ".kv_a_layernorm", options.latent, options.norm);
  if (const std::optional<CacheScales> scales = loader.ReadCacheScales(module, 1)) {
    const float scale = scales->keys.front();
    w.scaling.emplace();
    w.scaling->key = loader.MakeVector(std::vector(rows.size(), 1 / scale));
    w.scaling->result = loader.MakeVector(std::vector(options.latent, scale));
    w.scale *= scale;
  }
}

void LoadLatentQueries(WeightLoader& loader, const std::string& module, int hidden,
                       const LatentAttentionOptions& options, IndexRange local,
                       LatentAttention& w) {
  const int inputs = options.query_latent.value_or(hidden);
  if (options.query_latent) {
    w.to_query_latent = LoadLinear(loader, module + ".q_a_proj", inputs, hidden, options.has_bias);
    w.query_norm = LoadNorm(loader, module + ".q_a_layernorm", inputs, options.norm);
  }
  const int rotated = options.rope.angles();
  const InterleavedMatrix both{module + (options.query_latent ? ".q_b_proj" : ".q_proj"),
                               inputs,
                               options.heads,
                               {options.key_dim, rotated}};
  w.query = both.Load(loader, {0}, WeightRole::kLayer, {local.Times(options.key_dim)});
  const int period = options.key_dim + rotated;
  std::vector<int> rows;
  for (int head = 0; head < options.heads; ++head) {
    for (const int row : RotaryRows(options, head * period + options.key_dim)) rows.push_back(row);
  }
  w.rotary_query = LoadLinearRows(loader, both.module, options.heads * period, inputs, false, rows,
                                  WeightRole::kLayer, {local.Times(rotated)});
}

void LoadAbsorbed(WeightLoader& loader, const std::string& module,
                  const LatentAttentionOptions& options, IndexRange local, LatentAttention& w) {
  const int period = options.key_dim + options.value_dim;
  std::vector<RowBlock> blocks;
  for (int head = local.first; head < local.first + local.count; ++head) {
    blocks.push_back({.rows = {head * period, options.key_dim}, .transposed = true});
  }
  for (int head = local.first; head < local.first + local.count; ++head) {
    blocks.push_back({.rows = {head * period + options.key_dim, options.value_dim}});
  }
  auto weights =
      loader.LoadBlocks(module + ".kv_b_proj", options.heads * period, options.latent, blocks);
  for (int i = 0; i < Count(weights); ++i) {
    (i < local.count ? w.absorbed_keys : w.absorbed_values).push_back(std::move(weights[i]));
  }
}

}  // namespace

std::unique_ptr<Mixer> LatentAttentionOptions::Load(WeightLoader& loader, const std::string& layer,
                                                    int hidden) const {
  const std::string name = Submodule(layer, module);
  const HeadSplit split = SplitHeads(loader.shard(), heads, 1, value_dim);
  auto w = std::make_unique<LatentAttention>();
  w->scale = static_cast<float>(scale);
  LoadLatentEntries(loader, name, hidden, *this, *w);
  LoadLatentQueries(loader, name, hidden, *this, split.heads, *w);
  LoadAbsorbed(loader, name, *this, split.heads, *w);
  w->results = split.columns;
  w->output = LoadSplitLinear(loader, name + ".o_proj", hidden, heads * value_dim, has_bias);
  w->rope = RopeClaim{rope};
  // The cosine of a pair that never turns is the growth itself.
  if (query_growth) w->query_rope = RopeClaim{{.frequencies = {0}, .growth = *query_growth}};
  w->kv = KvClaim{.shape = {.kv_heads = 1,
                            .head_dim = latent + rope.angles(),
                            .dtype = loader.kv_dtype(),
                            .latent = latent},
                  .all_kv_heads = 1};
  if (indexer) w->indexer = indexer->Load(loader, name, hidden, query_latent.value(), *w);
  w->reuses_choice = reuses_choice;
  // Some checkpoints keep the indexer of a layer that no longer chooses for itself.
  if (reuses_choice) loader.SkipPrefix(name + ".indexer.");
  return w;
}

}  // namespace lockstep
