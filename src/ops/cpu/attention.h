#pragma once

#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/span_stage.h"
#include "ops/cpu/tiled_cache.h"
#include "ops/ops.h"

namespace lockstep::cpu {

// Ops::Attention: divides a batch among the threads and walks the cache for the kernels. How the
// work is divided changes no bit, because every query merges the same spans in the same order.
// One thread at a time. `pool` must outlive this object.
class PagedAttention {
 public:
  PagedAttention(ThreadPool& pool, const AttentionKernels& kernels);

  void Run(Matrix q, std::span<const SequenceSpan> sequences, const AttentionSpec& spec,
           const TiledCache& cache, Matrix out);
  void Store(Matrix k, Matrix v, std::span<const SequenceSpan> sequences, int layer,
             TiledCache& cache);

 private:
  static constexpr int kBundleQueries = 48;

  struct Call;

  // Queries that go through the cache together. Those of one sequence and KV head are numbered by
  // row, then by head.
  struct QueryBundle {
    // A row that skips keys is a sequence by itself, which starts at its place (ops/key_choice.h).
    SequenceSpan sequence;
    int skipped;
    int first_row;  // The sequence's, in the batch.
    int kv_head;
    int first_query;
    int queries;
    KeyRange keys;  // The positions that any of them sees.
    // If several tasks share the bundle: where its [span, query] results wait in `partials_`, and
    // how many of the tasks have yet to end. The last one merges.
    int partials = -1;
    int unfinished = 0;

    int FirstSpan() const { return keys.begin / kKeySpan; }
    int EndSpan() const { return CeilDiv(keys.end, kKeySpan); }
  };

  struct Task {
    int bundle;
    int first_span;
    int end_span;
  };

  struct Scratch {
    HeadVector queries[kBundleQueries];
    HeadVector spans[kBundleQueries];
    HeadVector totals[kBundleQueries];
    KeyRange keys[kBundleQueries];  // The positions that each query sees.
    SpanStage stage;
  };

  // The queries of a bundle that see a span, which are always consecutive.
  struct Viewers {
    int first = 0;
    int count = 0;
    KeyRange ranges[kBundleQueries];
  };

  void PlanBundles(const Call& call, std::span<const SequenceSpan> sequences);
  void AddBundles(const Call& call, const SequenceSpan& sequence, int skipped, int first_row);
  // Returns whether the tasks are worth more than one thread.
  bool PlanTasks(const Call& call);
  // Divides a bundle's queries among `parts` bundles, and gives each a task.
  void SplitByQueries(const Call& call, int index, int parts);
  void RunTask(const Call& call, const Task& task, Scratch& scratch);

  // `out` has room for all the queries of `bundle`.
  void Attend(const Call& call, const QueryBundle& bundle, int span, const Viewers& viewers,
              Scratch& scratch, HeadVector* out) const;
  static KeySpan FindTiles(const Call& call, const QueryBundle& bundle, int span);
  KeySpan StageEntries(const Call& call, const QueryBundle& bundle, int span,
                       SpanStage& stage) const;
  static Viewers ViewersOf(const QueryBundle& bundle, const Scratch& scratch, int span);

  ThreadPool& pool_;
  const AttentionKernels& kernels_;
  std::vector<Scratch> scratch_;  // For each thread.
  std::vector<SequenceSpan> rows_;
  std::vector<QueryBundle> bundles_;
  std::vector<Task> tasks_;
  std::vector<HeadVector> partials_;
};

}  // namespace lockstep::cpu
