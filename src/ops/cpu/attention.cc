#include "ops/cpu/attention.h"

#include <algorithm>
#include <atomic>
#include <cstdint>

#include "ops/cpu/parallel.h"
#include "ops/math.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

constexpr int kTasksPerThread = 4;
constexpr int kPartialsPerThread = 4096;  // About 9 MiB.
constexpr int kLeastSplitQueries = 6;     // Fewer leave the kernels waiting for loads.
// Work is counted in products of a query with one number of a key.
constexpr int kLoadWork = 4;  // What fetching that number adds.
constexpr std::int64_t kLeastSharedWork = 32768;

}  // namespace

struct PagedAttention::Call {
  Matrix q;
  Matrix out;
  const AttentionSpec& spec;
  const TiledCache& cache;
  int head_dim;
  int value_dim;
  KeyChoice choice;
  int group;  // Query heads for each KV head.

  int HeadOf(const QueryBundle& bundle, int query) const {
    return bundle.kv_head * group + (bundle.first_query + query) % group;
  }

  float* Locate(Matrix matrix, int dims, const QueryBundle& bundle, int query) const {
    const int row = bundle.first_row + (bundle.first_query + query) / group;
    return matrix.Row(row) + HeadOf(bundle, query) * dims;
  }

  KeyRange KeysOf(const QueryBundle& bundle, int query) const {
    const SequenceSpan& sequence = bundle.sequence;
    const int next = sequence.start + (bundle.first_query + query) / group + 1;
    return {std::max(spec.window ? next - *spec.window : 0, spec.first_position),
            spec.causal ? next : sequence.start + sequence.rows};
  }

  // Returns the keys that any query of the bundle sees.
  KeyRange KeysOf(const QueryBundle& bundle) const {
    return {KeysOf(bundle, 0).begin, KeysOf(bundle, bundle.queries - 1).end};
  }
};

PagedAttention::PagedAttention(ThreadPool& pool, const AttentionKernels& kernels)
    : pool_(pool), kernels_(kernels), scratch_(pool.size()) {}

void PagedAttention::Run(Matrix q, std::span<const SequenceSpan> sequences,
                         const AttentionSpec& spec, const TiledCache& cache, Matrix out) {
  const KvShape& shape = cache.shape();
  CheckAttention(q, sequences, spec, shape, out);
  const Call call{.q = q,
                  .out = out,
                  .spec = spec,
                  .cache = cache,
                  .head_dim = shape.head_dim,
                  .value_dim = shape.value_dim(),
                  .choice = spec.ChoiceIn(shape),
                  .group = q.cols / (shape.kv_heads * shape.head_dim)};
  PlanBundles(call, sequences);
  if (PlanTasks(call)) {
    pool_.ParallelFor(Count(tasks_),
                      [&](int task, int thread) { RunTask(call, tasks_[task], scratch_[thread]); });
  } else {
    pool_.ParallelFor(1, [&](int, int thread) {
      for (const Task& task : tasks_) RunTask(call, task, scratch_[thread]);
    });
  }
}

void PagedAttention::Store(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer,
                           TiledCache& cache) {
  const KvShape& shape = cache.shape();
  CheckStore(k, v, sequences, layer, shape);

  SplitIntoRows(sequences, rows_);

  // By head first, since neighbouring rows share the cache lines of their keys.
  ForEachItem(pool_, shape.kv_heads * k.rows, 16 * shape.head_dim, [&](int item, int) {
    const int head = item / k.rows;
    const int row = item % k.rows;
    const int position = rows_[row].start;
    const int col = head * shape.head_dim;
    cache.Store(k.Row(row) + col, shape.latent > 0 ? nullptr : v.Row(row) + col, position,
                cache.Tile(rows_[row].blocks, position, layer, head));
  });
}

void PagedAttention::PlanBundles(const Call& call, std::span<const SequenceSpan> sequences) {
  bundles_.clear();
  int first_row = 0;
  for (const SequenceSpan& sequence : sequences) {
    int rows = sequence.rows;
    for (; rows > 0 && call.choice.Skipped(sequence.start + rows - 1) > 0; --rows) {
      const int position = sequence.start + rows - 1;
      const int skipped = call.choice.Skipped(position);
      AddBundles(call, {1, position - skipped, sequence.blocks}, skipped, first_row + rows - 1);
    }
    AddBundles(call, {rows, sequence.start, sequence.blocks}, 0, first_row);
    first_row += sequence.rows;
  }
}

void PagedAttention::AddBundles(const Call& call, const SequenceSpan& sequence, int skipped,
                                int first_row) {
  for (int kv_head = 0; kv_head < call.cache.shape().kv_heads; ++kv_head) {
    // Late rows see more keys. Starting with them leaves short tasks for the end.
    for (int end = sequence.rows * call.group; end > 0; end -= kBundleQueries) {
      const int queries = std::min(end, kBundleQueries);
      QueryBundle bundle{sequence, skipped, first_row, kv_head, end - queries, queries};
      bundle.keys = call.KeysOf(bundle);
      bundles_.push_back(bundle);
    }
  }
}

bool PagedAttention::PlanTasks(const Call& call) {
  const auto work_of = [&](const QueryBundle& bundle) {
    return std::int64_t{bundle.keys.end - bundle.keys.begin} * (bundle.queries + kLoadWork) *
           call.head_dim;
  };
  std::int64_t work = 0;
  for (const QueryBundle& bundle : bundles_) work += work_of(bundle);
  const bool shared = pool_.size() > 1 && work >= kLeastSharedWork;
  const std::int64_t task_work = shared ? work / (kTasksPerThread * pool_.size()) + 1 : work;

  tasks_.clear();
  int partials = 0;
  for (int index = 0, end = Count(bundles_); index < end; ++index) {
    QueryBundle& bundle = bundles_[index];
    const int spans = bundle.EndSpan() - bundle.FirstSpan();
    const bool has_room = partials + spans * bundle.queries <= kPartialsPerThread * pool_.size();
    const int parts = std::min(static_cast<int>(CeilDiv(work_of(bundle), task_work)), spans);
    if (parts > 1 && !has_room) {
      SplitByQueries(
          call, index,
          std::clamp(bundle.queries / kLeastSplitQueries, 1, std::min(parts, pool_.size())));
      continue;
    }
    if (parts > 1) {
      bundle.partials = partials;
      bundle.unfinished = parts;
      partials += spans * bundle.queries;
    }
    for (int part = 0; part < parts; ++part) {
      tasks_.push_back({index, bundle.FirstSpan() + spans * part / parts,
                        bundle.FirstSpan() + spans * (part + 1) / parts});
    }
  }
  if (partials > Count(partials_)) partials_.resize(partials);
  return shared;
}

void PagedAttention::SplitByQueries(const Call& call, int index, int parts) {
  const QueryBundle whole = bundles_[index];
  for (int part = 0; part < parts; ++part) {
    QueryBundle bundle = whole;
    bundle.first_query += whole.queries * part / parts;
    bundle.queries = whole.queries * (part + 1) / parts - whole.queries * part / parts;
    bundle.keys = call.KeysOf(bundle);
    tasks_.push_back({Count(bundles_), bundle.FirstSpan(), bundle.EndSpan()});
    bundles_.push_back(bundle);
  }
}

void PagedAttention::RunTask(const Call& call, const Task& task, Scratch& scratch) {
  QueryBundle& bundle = bundles_[task.bundle];
  for (int i = 0; i < bundle.queries; ++i) {
    std::copy_n(call.Locate(call.q, call.head_dim, bundle, i), call.head_dim,
                scratch.queries[i].values);
    scratch.keys[i] = call.KeysOf(bundle, i);
  }

  const bool split = bundle.partials >= 0;
  const auto results_of = [&](int span) {
    return split ? &partials_[bundle.partials + (span - bundle.FirstSpan()) * bundle.queries]
                 : scratch.spans;
  };
  if (split) {
    for (int span = task.first_span; span < task.end_span; ++span) {
      Attend(call, bundle, span, ViewersOf(bundle, scratch, span), scratch, results_of(span));
    }
    if (std::atomic_ref(bundle.unfinished).fetch_sub(1, std::memory_order_acq_rel) > 1) return;
  }

  const Vector* sinks = call.spec.sinks;
  for (int i = 0; i < bundle.queries; ++i) {
    HeadVector& total = scratch.totals[i];
    std::fill_n(total.values, RoundUp(call.value_dim, kLanes), 0.0F);
    total.max = sinks != nullptr ? sinks->data.get()[call.HeadOf(bundle, i)] : -math::kInfinity;
    total.sum = sinks != nullptr ? 1 : 0;
  }
  for (int span = bundle.FirstSpan(); span < bundle.EndSpan(); ++span) {
    HeadVector* results = results_of(span);
    const Viewers viewers = ViewersOf(bundle, scratch, span);
    if (!split) Attend(call, bundle, span, viewers, scratch, results);
    for (int i = viewers.first; i < viewers.first + viewers.count; ++i) {
      kernels_.merge(results[i], call.value_dim, scratch.totals[i]);
    }
  }
  for (int i = 0; i < bundle.queries; ++i) {
    kernels_.finish(scratch.totals[i], call.value_dim,
                    call.Locate(call.out, call.value_dim, bundle, i));
  }
}

void PagedAttention::Attend(const Call& call, const QueryBundle& bundle, int span,
                            const Viewers& viewers, Scratch& scratch, HeadVector* out) const {
  KeySpan keys = call.cache.has_entries() ? StageEntries(call, bundle, span, scratch.stage)
                                          : FindTiles(call, bundle, span);
  keys.scale = call.spec.scale;
  kernels_.attend(keys, scratch.queries + viewers.first, viewers.ranges, viewers.count,
                  out + viewers.first);
}

KeySpan PagedAttention::FindTiles(const Call& call, const QueryBundle& bundle, int span) {
  const auto tile_at = [&](int position) -> const std::byte* {
    if (position + kLanes <= bundle.keys.begin || position >= bundle.keys.end) return nullptr;
    return call.cache.Tile(bundle.sequence.blocks, position, call.spec.layer, bundle.kv_head);
  };
  KeySpan keys{
      .dtype = call.cache.shape().dtype, .head_dim = call.head_dim, .value_dim = call.value_dim};
  for (int tile = 0; tile < kSpanTiles; ++tile) {
    const int position = span * kKeySpan + tile * kLanes;
    keys.tiles[tile] = tile_at(position);
    if (const std::byte* upcoming = tile_at(position + kKeySpan)) {
      keys.upcoming[keys.upcoming_tiles++] = upcoming;
    }
  }
  return keys;
}

KeySpan PagedAttention::StageEntries(const Call& call, const QueryBundle& bundle, int span,
                                     SpanStage& stage) const {
  const KvShape& shape = call.cache.shape();
  const EntryFormat format{shape.dtype, shape.head_dim, call.value_dim,
                           shape.latent > 0 ? 0 : shape.head_dim};
  const int first = span * kKeySpan;
  const KeyRange keys{std::max(bundle.keys.begin - first, 0), bundle.keys.end - first};
  const float* const chosen = call.spec.chosen ? call.spec.chosen->Row(bundle.first_row) : nullptr;
  return stage.Load(kernels_, format, keys, [&](int key) {
    const int position = call.choice.PositionAt(first + key, bundle.skipped, chosen);
    return call.cache.Tile(bundle.sequence.blocks, position, call.spec.layer, bundle.kv_head) +
           call.cache.EntryOffset(position);
  });
}

PagedAttention::Viewers PagedAttention::ViewersOf(const QueryBundle& bundle, const Scratch& scratch,
                                                  int span) {
  Viewers viewers;
  for (int i = 0; i < bundle.queries; ++i) {
    const KeyRange keys = scratch.keys[i];
    const KeyRange range{std::max(keys.begin - span * kKeySpan, 0),
                         std::min(keys.end - span * kKeySpan, kKeySpan)};
    if (range.begin >= range.end) continue;
    if (viewers.count == 0) viewers.first = i;
    viewers.ranges[viewers.count++] = range;
  }
  return viewers;
}

}  // namespace lockstep::cpu
