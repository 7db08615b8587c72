#include "models/indexer.h"

#include <algorithm>
#include <array>
#include <span>
#include <vector>

namespace lockstep {
namespace {

// A pooled key turns by the first position of its group, though the last one stores it.
Matrix AnglesOfGroups(const ForwardContext& context, const Mixer& owner, Scratch& scratch) {
  const RopeClaim& rope = owner.rope.value();
  const int pool = owner.kv.value().shape.index.pool;
  if (pool == 1) return rope.Angles(context);
  std::vector<int> positions = context.input.positions;
  for (int& position : positions) position = std::max(position - (pool - 1), 0);
  const Matrix angles = scratch.Take(Count(positions), rope.spec.angles());
  context.ops.RopeAngles(rope.spec, positions, angles);
  return angles;
}

IndexerSpec IndexerSpecOf(const KvClaim& kv) {
  return {.layer = kv.index_layer, .first_position = kv.first_position};
}

void StoreProjectedKeys(const ForwardContext& context, const Indexer& w, const Mixer& owner,
                        Matrix k, Scratch scratch) {
  const KvClaim& kv = owner.kv.value();
  IndexerSpec spec = IndexerSpecOf(kv);
  if (w.key_bias) {
    context.ops.LayerNorm(k, w.key_norm.gain, *w.key_bias, w.key_norm.epsilon, k);
  } else {
    spec.key = {.gain = &w.key_norm.gain, .epsilon = w.key_norm.epsilon};
  }
  spec.key.angles = AnglesOfGroups(context, owner, scratch);
  context.ops.StoreIndexKeys(k, *context.plans[kv.group], spec);
}

Indexer LoadDeepSeekIndexer(WeightLoader& loader, const std::string& module, int hidden,
                            int query_inputs, int pairs, const IndexerOptions& options) {
  const int dim = options.dim;
  const auto load_heads = [&](const char* name, int heads, int inputs) {
    return LoadLinearRows(loader, Submodule(module, name), heads * dim, inputs, false,
                          PairsApart(heads, dim, pairs), WeightRole::kLayer, {});
  };
  const std::vector<int> order = PairsApart(1, dim, pairs);
  Indexer w{.query = load_heads("wq_b", options.heads, query_inputs),
            .key = load_heads("wk", 1, hidden),
            .head_weights = LoadLinear(loader, module + ".weights_proj", options.heads, hidden,
                                       false, WeightRole::kRouter),
            .key_norm = LoadReorderedNorm(loader, module + ".k_norm", order, options.norm)};
  w.key_bias = loader.MakeVector(ReadSelected(loader, module + ".k_norm.bias", dim, order));
  return w;
}

Indexer LoadQwenIndexer(WeightLoader& loader, const std::string& module, int hidden,
                        const IndexerOptions& options) {
  const int dim = options.dim;
  const auto load_heads = [&](IndexRange heads) {
    return LoadLinear(loader, module + ".index_qk_proj", (options.heads + 1) * dim, hidden, false,
                      WeightRole::kLayer, {heads.Times(dim)});
  };
  return {.query = load_heads({0, options.heads}),
          .key = load_heads({options.heads, 1}),
          .query_norm = LoadNorm(loader, module + ".q_layernorm", dim, options.norm),
          .key_norm = LoadNorm(loader, module + ".k_layernorm", dim, options.norm)};
}

}  // namespace

// The angles of groups are no wider than a key.
std::int64_t Indexer::ScratchWidth() const {
  return Scratch::Width(top_k) + Scratch::Width(query.outputs()) +
         2 * Scratch::Width(key.outputs()) +
         (head_weights ? Scratch::Width(head_weights->outputs()) : 0);
}

void Indexer::Store(const ForwardContext& context, const Mixer& owner, Matrix h,
                    Scratch scratch) const {
  const Matrix k = scratch.Take(h.rows, key.outputs());
  context.ops.Linear(h, std::array{key.Into(k)});
  StoreProjectedKeys(context, *this, owner, k, scratch);
}

// The published scores also have positive factors, which change no choice.
Matrix Indexer::Choose(const ForwardContext& context, const Mixer& owner, Matrix h,
                       Matrix query_input, Scratch& scratch) const {
  Ops& ops = context.ops;
  const KvClaim& kv = owner.kv.value();
  const Matrix chosen = kv.shared_choices > 0 ? context.chosen : scratch.Take(h.rows, top_k);
  Scratch rest = scratch;
  const Matrix q = rest.Take(h.rows, query.outputs());
  const Matrix k = rest.Take(h.rows, key.outputs());
  std::optional<Matrix> weights;
  std::array<Projection, 2> products{key.Into(k)};
  if (head_weights) {
    weights = rest.Take(h.rows, head_weights->outputs());
    products[1] = head_weights->Into(*weights);
  }
  ops.Linear(h, std::span(products).first(weights ? 2 : 1));
  ops.Linear(query_input, std::array{query.Into(q)});
  StoreProjectedKeys(context, *this, owner, k, rest);

  IndexerSpec spec = IndexerSpecOf(kv);
  if (query_norm) spec.query = {.gain = &query_norm->gain, .epsilon = query_norm->epsilon};
  spec.query.angles = owner.rope.value().Angles(context);
  ops.ChooseKeys(q, weights, *context.plans[kv.group], spec, chosen);
  return chosen;
}

Indexer IndexerOptions::Load(WeightLoader& loader, const std::string& module, int hidden,
                             int query_inputs, Mixer& owner) const {
  const std::string name = Submodule(module, "indexer");
  const int pairs = interleaved_rope ? Count(owner.rope.value().spec.frequencies) : 0;
  Indexer w = kind == Kind::kQwen
                  ? LoadQwenIndexer(loader, name, hidden, *this)
                  : LoadDeepSeekIndexer(loader, name, hidden, query_inputs, pairs, *this);
  w.top_k = budget / pool;
  KvClaim& kv = owner.kv.value();
  kv.shape.index = {.dim = dim, .pool = pool};
  kv.shared_choices = shared ? w.top_k : 0;
  return w;
}

}  // namespace lockstep
