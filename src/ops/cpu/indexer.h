#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/index_keys.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/span_stage.h"
#include "ops/ops.h"

namespace lockstep::cpu {

// Fills `chosen` with the indices of the best `scores`, as Ops::ChooseKeys orders them. It reads
// `scores` only if there are too many. `room` is kept for its capacity.
void ChooseBest(std::span<const float> scores, std::span<float> chosen,
                std::vector<std::uint32_t>& room);

// Ops::ChooseKeys, for queries that have been transformed. One thread at a time. `pool` must
// outlive this object.
class Indexer {
 public:
  Indexer(ThreadPool& pool, const AttentionKernels& kernels);

  void Choose(Matrix q, std::optional<Matrix> weights, std::span<const SequenceSpan> sequences,
              const IndexerSpec& spec, const IndexKeys& keys, Matrix chosen);

 private:
  struct Call;

  // Rows of one sequence that go through its keys together.
  struct RowBundle {
    SequenceSpan span;
    int first_row;  // In the batch.
    int spans;      // Of keys.
    int scores;     // Where their [row, spans * kKeySpan] scores start in `scores_`.
  };

  struct Task {
    int bundle;
    int first_span;
    int end_span;
  };

  struct Scratch {
    std::vector<HeadVector> queries;
    SpanStage stage;
    std::vector<std::uint32_t> ranks;
  };

  // Scores and chooses for `bundles_`, whose scores take `floats`, and forgets them.
  void RunWave(const Call& call, int floats);
  void Score(const Call& call, const Task& task, Scratch& scratch);

  ThreadPool& pool_;
  const AttentionKernels& kernels_;
  std::vector<Scratch> scratch_;  // For each thread.
  std::vector<RowBundle> bundles_;
  std::vector<Task> tasks_;
  std::vector<float> scores_;
};

}  // namespace lockstep::cpu
