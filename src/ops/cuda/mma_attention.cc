#include "ops/cuda/mma_attention.h"

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "ops/cuda/attention_schedule.h"
#include "ops/cuda/products.h"
#include "ops/online_softmax.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

constexpr Extent kHeadThreads{kWarp, kHeadWarps};

const float* OptionalFloats(const Vector* vector, int size) {
  if (vector == nullptr) return nullptr;
  CHECK(vector->size == size, "a vector of {} in place of {}", vector->size, size);
  return vector->data.get();
}

// Returns the parts of `sequences` that cover `count` rows of their batch, from `first` on.
std::vector<SequenceSpan> SpansOfRows(std::span<const SequenceSpan> sequences, int first,
                                      int count) {
  std::vector<SequenceSpan> spans;
  for (const SequenceSpan& sequence : sequences) {
    const int begin = std::max(first, 0);
    const int end = std::min(first + count, sequence.rows);
    if (begin < end) spans.push_back({end - begin, sequence.start + begin, sequence.blocks});
    first -= sequence.rows;
  }
  return spans;
}

}  // namespace

struct MmaCache::Work {
  AttentionSchedule schedule;
  const int* tables;
  const int* skipped;
  const AttentionTask* tasks;
  const SplitRow* split_rows;
};

struct MmaCache::WorkPlan final : DevicePlan {
  using DevicePlan::DevicePlan;

  Staged<Work> work;
};

std::unique_ptr<AttentionPlan> MmaCache::Plan(std::span<const SequenceSpan> sequences) {
  return std::make_unique<WorkPlan>(*this, sequences);
}

void MmaCache::Poison(BlockId block, int first_slot) {
  PoisonIndex(block, first_slot);
  launcher().Add(kPoisonSlots, {{shape().kv_heads, shape().layers}, {kWarp}},
                 PoisonArgs{Layer(0), layer_bytes(), {CheckedBlock(block), first_slot}});
}

HeadSource MmaCache::SourceOf(Matrix x, const HeadTransform& transform) const {
  HeadSource source{.x = ViewOf(x),
                    .gain = OptionalFloats(transform.gain, shape().head_dim),
                    .epsilon = transform.epsilon,
                    .factors = OptionalFloats(transform.factors, x.cols)};
  if (transform.angles) {
    CheckRotation(*transform.angles, shape().head_dim, x);
    source.angles = ViewOf(*transform.angles);
    source.pairs = transform.angles->cols / 2;
  }
  return source;
}

void MmaCache::Prepare(PrepareArgs args, Matrix k, Matrix v, AttentionPlan& plan,
                       const AttentionSpec& spec) {
  args.cache = Layer(spec.layer);
  args.dtype = shape().dtype;
  if (k.cols > 0) {
    CheckStore(k, v, plan.sequences, spec.layer, shape());
    args.slots = Slots(plan);
    args.kv_heads = shape().kv_heads;
    args.key = SourceOf(k, spec.key);
    args.value = SourceOf(v, spec.value);
  }
  launcher().Add(
      kPrepareHeads,
      {{Padded(args.rows), CeilDiv(args.heads + args.kv_heads, kHeadWarps)}, kHeadThreads}, args);
}

void MmaCache::StoreKv(Ops& /*ops*/, Matrix k, Matrix v, AttentionPlan& plan,
                       const AttentionSpec& spec) {
  Prepare({.rows = k.rows}, k, v, plan, spec);
}

// Rows that are not causal come in small batches, and cannot be cut.
void MmaCache::Attention(Ops& ops, const Context& context, Matrix q, Matrix k, Matrix v,
                         AttentionPlan& plan, const AttentionSpec& spec, Matrix out) {
  CheckAttention(q, plan.sequences, spec, shape(), out);
  if (spec.gate) CheckShape(*spec.gate, out.rows, out.cols);
  const int query_bytes = 2 * q.cols / shape().head_dim * PaddedHead(shape().head_dim);
  const int wave_rows = std::max(context.WaveRows(q.rows, query_bytes), kMostGraphRows);
  if (q.rows <= wave_rows || !spec.causal) return AttendWave(context, q, k, v, plan, spec, out);

  if (k.cols > 0) StoreKv(ops, k, v, plan, spec);
  for (int first = 0; first < q.rows; first += wave_rows) {
    const int rows = std::min(wave_rows, q.rows - first);
    AttentionSpec part = spec;
    for (std::optional<Matrix>* by_row : {&part.query.angles, &part.gate, &part.chosen}) {
      if (*by_row) *by_row = (*by_row)->Rows(first, rows);
    }
    const std::vector<SequenceSpan> spans = SpansOfRows(plan.sequences, first, rows);
    AttendWave(context, q.Rows(first, rows), {}, {}, *Plan(spans), part, out.Rows(first, rows));
  }
}

void MmaCache::AttendWave(const Context& context, Matrix q, Matrix k, Matrix v, AttentionPlan& plan,
                          const AttentionSpec& spec, Matrix out) {
  const int head_dim = shape().head_dim;
  const int heads = q.cols / head_dim;
  TileArgs args{.cache = Layer(spec.layer),
                .dtype = shape().dtype,
                .sight = SightOf(q, spec),
                .scale = spec.scale * online_softmax::kLog2E,
                .out = TypedViewOf(out),
                .sinks = OptionalFloats(spec.sinks, heads),
                .factors = OptionalFloats(spec.result_factors, out.cols),
                .gate = spec.gate ? ViewOf(*spec.gate) : View{}};
  const std::int64_t query_pairs = std::int64_t{q.rows} * heads * PaddedHead(head_dim) / 2;
  const std::int64_t record_floats = std::int64_t{args.columns()} * args.column_floats();

  const Work& work = dynamic_cast<WorkPlan&>(plan).work.Get(launcher(), args.sight, [&] {
    const Tables tables = StageTables(plan.sequences, args.sight);
    Work staged{.tables = tables.blocks, .skipped = tables.skipped};
    staged.schedule = ScheduleAttention(
        tables.sequences, tables.origins, args.sight,
        {.multiprocessors = launcher().gpu().multiprocessors(),
         .columns = args.columns(),
         .records =
             std::max<std::int64_t>(context.wave_bytes / 4 - query_pairs, 0) / record_floats});
    staged.tasks = launcher().Stage(staged.schedule.tasks);
    staged.split_rows = launcher().Stage(staged.schedule.split_rows);
    return staged;
  });
  const AttentionSchedule& schedule = work.schedule;
  std::uint32_t* queries = nullptr;
  context.workspace.Divide([&](Workspace& space) {
    queries = space.Take<std::uint32_t>(query_pairs);
    args.records = space.Take<float>(schedule.records * record_floats);
  });
  args.queries = queries;
  args.tables = work.tables;
  if (spec.chosen) args.chosen = {work.skipped, ViewOf(*spec.chosen)};
  args.tasks = work.tasks;
  args.task_count = Count(schedule.tasks);
  args.split_rows = work.split_rows;
  args.split_row_count = Count(schedule.split_rows);

  Prepare({.rows = q.rows, .heads = heads, .query = SourceOf(q, spec.query), .queries = queries}, k,
          v, plan, spec);
  launcher().Add(AttendTilesFor(shape().dtype, head_dim, spec.chosen.has_value()),
                 {{schedule.most_tasks * args.columns()}, kHeadThreads}, args);
  if (schedule.most_split_rows == 0) return;
  launcher().Add(
      kMergeSegments,
      {{schedule.most_split_rows, CeilDiv(heads, kHeadWarps), args.value_parts()}, kHeadThreads},
      args);
}

}  // namespace lockstep::cuda
