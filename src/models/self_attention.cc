#include "models/self_attention.h"

#include <array>
#include <span>

namespace lockstep {
namespace {

// This rank's heads, before the steps of an AttentionSpec.
struct ProjectedHeads {
  Matrix q;
  Matrix k;
  Matrix v;
  Matrix gate;
};

// Ops::Attention itself applies a sigmoid of each column, and no other gate.
bool HasFusedGate(const SelfAttention& w) {
  return w.gate && w.gate_function.kind == Elementwise::Kind::kSigmoid &&
         w.gate->outputs() == w.query.projection.outputs();
}

// The ranks exchange their columns, and each then sums the whole row in the one order.
void NormalizeAcrossHeads(Ops& ops, const SelfAttention& w, std::optional<Matrix> q, Matrix k) {
  const Split& keys = w.key.across.value();
  if (keys.shard().size > 1) {
    std::array<SplitMatrix, 2> parts{{{k, keys.bounds()}}};
    if (q) parts[1] = {*q, w.query.across.value().bounds()};
    keys.shard().communicator->AllGather(std::span(parts).first(q ? 2 : 1));
  }
  if (q) Normalize(ops, w.query.norm.value(), *q, *q);
  Normalize(ops, w.key.norm.value(), k, k);
}

ProjectedHeads ProjectHeads(Ops& ops, const SelfAttention& w, Matrix h, bool with_queries,
                            Scratch& scratch) {
  std::array<Projection, 4> products;
  int count = 0;
  const auto plan = [&](const LinearWeights& linear, Matrix out) {
    if (linear.weight) products[count++] = linear.Into(out);
    return out;
  };
  ProjectedHeads heads;
  std::optional<Matrix> all_queries;
  if (with_queries) {
    all_queries = scratch.Take(h.rows, w.query.width());
    heads.q = plan(w.query.projection, w.query.LocalColumns(*all_queries));
  }
  Matrix all_keys;
  if (w.kv) {
    all_keys = scratch.Take(h.rows, w.key.width());
    heads.k = plan(w.key.projection, w.key.LocalColumns(all_keys));
    heads.v = plan(w.value.projection, scratch.Take(h.rows, heads.k.cols));
  }
  if (with_queries && w.gate) heads.gate = plan(*w.gate, scratch.Take(h.rows, w.gate->outputs()));
  ops.Linear(h, std::span(products).first(count));

  if (w.kv && !w.value.projection.weight) ops.Copy(heads.k, heads.v);
  if (w.key.across) NormalizeAcrossHeads(ops, w, all_queries, all_keys);
  return heads;
}

const KvClaim& CacheOf(const SelfAttention& w) { return w.kv ? *w.kv : *w.borrowed; }

HeadTransform NormOfEachHead(const HeadWeights& heads) {
  if (!heads.norm || heads.across) return {};
  return {.gain = &heads.norm->gain, .epsilon = heads.norm->epsilon};
}

AttentionSpec SpecOf(const SelfAttention& w, const ForwardContext& context) {
  const KvClaim& kv = CacheOf(w);
  AttentionSpec spec{.layer = kv.layer,
                     .scale = w.scale,
                     .window = w.window,
                     .sinks = w.sinks ? &*w.sinks : nullptr,
                     .first_position = kv.first_position,
                     .causal = w.causal,
                     .query = NormOfEachHead(w.query),
                     .key = NormOfEachHead(w.key),
                     .value = NormOfEachHead(w.value)};
  if (w.rope) spec.query.angles = w.rope->Angles(context);
  if (w.kv) spec.key.angles = spec.query.angles;
  if (w.query_rope) spec.query.angles = w.query_rope->Angles(context);
  if (w.scaling) {
    spec.query.factors = &w.scaling->query;
    spec.result_factors = &w.scaling->result;
  }
  if (w.scaling && w.kv) {
    spec.key.factors = &w.scaling->key;
    spec.value.factors = &w.scaling->value;
  }
  return spec;
}

}  // namespace

std::int64_t SelfAttention::ScratchWidth() const {
  const std::int64_t heads = Scratch::Width(query.width()) +
                             (kv ? 2 * Scratch::Width(key.width()) : 0) +
                             (indexer ? indexer->ScratchWidth() : 0);
  if (!gate) return heads;
  const std::int64_t ungated = HasFusedGate(*this) ? 0 : Scratch::Width(results.local().count);
  return heads + Scratch::Width(gate->outputs()) + ungated;
}

void SelfAttention::Mix(const ForwardContext& context, Matrix h, Scratch scratch,
                        Matrix out) const {
  Ops& ops = context.ops;
  const ProjectedHeads heads = ProjectHeads(ops, *this, h, /*with_queries=*/true, scratch);
  AttentionSpec spec = SpecOf(*this, context);
  if (indexer) spec.chosen = indexer->Choose(context, *this, h, h, scratch);
  if (HasFusedGate(*this)) spec.gate = heads.gate;
  const bool gated_later = gate && !spec.gate;
  const Matrix attended = gated_later ? scratch.Take(out.rows, out.cols) : out;
  AttentionPlan& plan = *context.plans[CacheOf(*this).group];
  kv ? ops.Attention(heads.q, heads.k, heads.v, plan, spec, attended)
     : ops.AttendStored(heads.q, plan, spec, attended);
  if (!gated_later) return;
  ops.Map(gate_function, heads.gate);
  ops.Multiply(heads.gate, attended, out);
}

void SelfAttention::Store(const ForwardContext& context, Matrix h, Scratch scratch) const {
  if (!kv) return;
  const ProjectedHeads heads = ProjectHeads(context.ops, *this, h, /*with_queries=*/false, scratch);
  context.ops.StoreKv(heads.k, heads.v, *context.plans[kv->group], SpecOf(*this, context));
  if (indexer) indexer->Store(context, *this, h, scratch);
}

}  // namespace lockstep
