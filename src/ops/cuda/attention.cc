#include "ops/cuda/attention.h"

#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

constexpr int kStoreThreads = 128;
// Blocks that share the spans of bundles, for each multiprocessor and for each bundle.
constexpr int kBlocksWanted = 8;
constexpr int kLeastShares = 2;
constexpr int kMostShares = 128;

}  // namespace

struct PortableCache::Bundles {
  const QueryBundle* staged;
  int count;
};

struct PortableCache::Work {
  const int* tables;
  const int* skipped;
  Bundles few;  // Of sequences with few rows, which blocks may share by span.
  Bundles many;
  std::int64_t partial_floats;
};

struct PortableCache::WorkPlan final : DevicePlan {
  using DevicePlan::DevicePlan;

  Staged<Work> work;
};

std::unique_ptr<AttentionPlan> PortableCache::Plan(std::span<const SequenceSpan> sequences) {
  return std::make_unique<WorkPlan>(*this, sequences);
}

void PortableCache::Poison(BlockId block, int first_slot) {
  PoisonIndex(block, first_slot);
  std::vector<CacheSlot> slots;
  for (int slot = first_slot; slot < shape().block_size; ++slot) {
    slots.push_back({CheckedBlock(block), slot});
  }
  const std::vector nans(shape().kv_heads * shape().head_dim,
                         std::numeric_limits<float>::quiet_NaN());
  const View every_row{const_cast<float*>(launcher().Stage(nans)), 0};
  for (int layer = 0; layer < shape().layers; ++layer) {
    StoreSlots(every_row, every_row, launcher().Stage(slots), Count(slots), layer);
  }
}

void PortableCache::StoreKv(Ops& ops, Matrix k, Matrix v, AttentionPlan& plan,
                            const AttentionSpec& spec) {
  CheckStore(k, v, plan.sequences, spec.layer, shape());
  TransformHeads(ops, spec.key, shape().head_dim, k);
  TransformHeads(ops, spec.value, shape().head_dim, v);
  StoreSlots(ViewOf(k), ViewOf(v), Slots(plan), k.rows, spec.layer);
}

void PortableCache::StoreSlots(View k, View v, const CacheSlot* slots, int rows, int layer) {
  const CacheView cache = Layer(layer);
  const int vectors = cache.halves() * cache.kv_heads * cache.vectors;
  launcher().Add(
      CacheKernelsFor(shape().dtype).store,
      {{Padded(rows), CeilDiv(vectors, kStoreThreads)}, {std::min(vectors, kStoreThreads)}},
      StoreArgs{cache, k, v, slots, rows});
}

// The grids do not depend on the length of any context, so a graph serves as it grows.
void PortableCache::Attention(Ops& ops, const Context& context, Matrix q, Matrix k, Matrix v,
                              AttentionPlan& plan, const AttentionSpec& spec, Matrix out) {
  CheckAttention(q, plan.sequences, spec, shape(), out);
  TransformHeads(ops, spec.query, shape().head_dim, q);
  if (k.cols > 0) StoreKv(ops, k, v, plan, spec);
  AttentionArgs args{.cache = Layer(spec.layer),
                     .q = ViewOf(q),
                     .sight = SightOf(q, spec),
                     .scale = spec.scale,
                     .sinks = spec.sinks != nullptr ? spec.sinks->data.get() : nullptr};
  const Work& work = dynamic_cast<WorkPlan&>(plan).work.Get(
      launcher(), args.sight, [&] { return StageWork(context, args, plan.sequences); });
  // An operand is rounded only after the result's factors and gate.
  const bool rounded = out.dtype != DType::kFloat32;
  Matrix result = out;
  context.workspace.Divide([&](Workspace& space) {
    args.partials = space.Take<float>(work.partial_floats);
    if (rounded) result = space.Take(out.rows, out.cols);
  });
  args.out = ViewOf(result);
  args.tables = work.tables;
  if (spec.chosen) args.chosen = {work.skipped, ViewOf(*spec.chosen)};

  if (work.few.count > 0) {
    const int bundles = Padded(work.few.count);
    const int shares =
        kBlocksWanted * launcher().gpu().multiprocessors() / (bundles * args.columns());
    Attend(args, work.few, std::clamp(shares, kLeastShares, kMostShares));
    launcher().Add(kMergeSpans, {{bundles, args.columns()}, {kWarp, kMergeWarps}}, args);
  }
  if (work.many.count > 0) Attend(args, work.many, 1);
  TransformResult(ops, spec, result);
  if (rounded) ops.Copy(result, out);
}

PortableCache::Work PortableCache::StageWork(const Context& context, const AttentionArgs& args,
                                             std::span<const SequenceSpan> sequences) {
  const Tables tables = StageTables(sequences, args.sight);
  std::vector<QueryBundle> few;
  std::vector<QueryBundle> many;
  int first_row = 0;
  for (int i = 0; i < Count(tables.sequences); ++i) {
    QueryBundle bundle{.first_row = first_row,
                       .start = tables.sequences[i].start,
                       .rows = tables.sequences[i].rows,
                       .table = tables.origins[i],
                       .partials = -1};
    // Late rows see more keys. Starting with them leaves short blocks for the end.
    for (int end = bundle.rows * args.sight.group; end > 0; end -= kBundleQueries) {
      bundle.queries = std::min(end, kBundleQueries);
      bundle.first_query = end - bundle.queries;
      (bundle.rows <= kMostDraftRows ? few : many).push_back(bundle);
    }
    first_row += bundle.rows;
  }

  const std::int64_t partial_floats = std::int64_t{args.columns()} * args.partial_floats();
  std::int64_t partials = 0;
  for (QueryBundle& bundle : few) {
    const KeyRange keys = args.KeysOf(bundle);
    const int spans = CeilDiv(keys.end, kKeySpan) - keys.begin / kKeySpan;
    const std::int64_t wanted = partials + std::int64_t{spans} * bundle.queries;
    if (spans == 1 || 4 * wanted * partial_floats > context.wave_bytes) continue;
    bundle.partials = static_cast<int>(partials);
    partials = wanted;
  }
  return {.tables = tables.blocks,
          .skipped = tables.skipped,
          .few = {launcher().Stage(few), Count(few)},
          .many = {launcher().Stage(many), Count(many)},
          .partial_floats = partials * partial_floats};
}

void PortableCache::Attend(AttentionArgs& args, const Bundles& bundles, int shares) {
  args.bundles = bundles.staged;
  args.bundle_count = bundles.count;
  launcher().Add(CacheKernelsFor(shape().dtype).attend,
                 {{Padded(bundles.count), args.columns(), shares},
                  {kKeySpan},
                  (kBundleQueries * args.cache.dims + kTilePositions * args.part_dims()) * 4},
                 args);
}

}  // namespace lockstep::cuda
