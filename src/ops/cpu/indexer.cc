#include "ops/cpu/indexer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <numeric>
#include <utility>

#include "ops/key_choice.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

constexpr int kIndexBundleQueries = 64;
constexpr int kIndexTasksPerThread = 4;
constexpr int kWaveScores = 4 << 20;  // 16 MiB.

// Maps a score to an integer of the same order. A NaN counts as infinite.
std::uint32_t RankOfScore(float score) {
  constexpr std::uint32_t kSign = 0x80000000;
  constexpr std::uint32_t kInfinite = 0x7F800000;
  const auto bits = std::bit_cast<std::uint32_t>(score);
  const std::uint32_t magnitude = bits & ~kSign;
  if (magnitude > kInfinite) return kSign + kInfinite;
  return bits == magnitude ? kSign + magnitude : kSign - magnitude;
}

void ChooseAll(int count, std::span<float> chosen) {
  std::iota(chosen.begin(), chosen.begin() + count, 0.0F);
  std::fill(chosen.begin() + count, chosen.end(), -1.0F);
}

}  // namespace

// A histogram of the ranks' upper bits finds the band in which the cut falls, so only that band is
// sorted.
void ChooseBest(std::span<const float> scores, std::span<float> chosen,
                std::vector<std::uint32_t>& room) {
  if (scores.size() <= chosen.size()) return ChooseAll(Count(scores), chosen);
  constexpr int kShift = 20;
  std::array<int, 1 << (32 - kShift)> counts{};
  for (const float score : scores) ++counts[RankOfScore(score) >> kShift];
  int wanted = Count(chosen);
  std::uint32_t band = counts.size() - 1;
  for (; counts[band] < wanted; --band) wanted -= counts[band];

  room.clear();
  for (const float score : scores) {
    if (RankOfScore(score) >> kShift == band) room.push_back(RankOfScore(score));
  }
  std::ranges::nth_element(room, room.begin() + wanted - 1, std::greater{});
  const std::uint32_t cut = room[wanted - 1];
  auto ties = std::count(room.begin(), room.begin() + wanted, cut);

  for (int i = 0, next = 0; next < Count(chosen); ++i) {
    const std::uint32_t rank = RankOfScore(scores[i]);
    chosen[next] = static_cast<float>(i);
    const bool tied = rank == cut && ties-- > 0;
    next += rank > cut || tied ? 1 : 0;
  }
}

struct Indexer::Call {
  Matrix q;
  Matrix weights;
  int layer;
  const IndexKeys& keys;
  KeyChoice choice;
  Matrix chosen;

  std::span<float> ChosenOf(int row) const {
    return {chosen.Row(row), static_cast<std::size_t>(chosen.cols)};
  }
};

Indexer::Indexer(ThreadPool& pool, const AttentionKernels& kernels)
    : pool_(pool), kernels_(kernels), scratch_(pool.size()) {}

void Indexer::Choose(Matrix q, std::optional<Matrix> weights,
                     std::span<const SequenceSpan> sequences, const IndexerSpec& spec,
                     const IndexKeys& keys, Matrix chosen) {
  const IndexShape& shape = keys.shape().index;
  CheckChoice(q, weights, sequences, spec, keys.shape(), chosen);
  const int heads = q.cols / shape.dim;
  std::array<float, IndexShape::kMaxHeads> ones;
  ones.fill(1);
  const Call call{q,
                  weights.value_or(Matrix{ones.data(), q.rows, heads, /*stride=*/0}),
                  spec.layer,
                  keys,
                  {chosen.cols, shape.pool, spec.first_position},
                  chosen};

  const int bundle_rows = std::max(kIndexBundleQueries / heads, 1);
  bundles_.clear();  // A call that ran out of memory may have left some.
  int floats = 0;
  int row = 0;
  for (const SequenceSpan& sequence : sequences) {
    const int end = sequence.start + sequence.rows;
    int position = sequence.start;
    for (; position < end && call.choice.Skipped(position) == 0; ++position) {
      ChooseAll(call.choice.Candidates(position), call.ChosenOf(row++));
    }
    while (position < end) {
      const int rows = std::min(bundle_rows, end - position);
      const int spans = CeilDiv(call.choice.Candidates(position + rows - 1), kKeySpan);
      bundles_.push_back({{rows, position, sequence.blocks}, row, spans, floats});
      floats += rows * spans * kKeySpan;
      position += rows;
      row += rows;
      // Even at a long context, each thread gets a row to choose for.
      if (floats >= kWaveScores && row - bundles_.front().first_row >= pool_.size()) {
        RunWave(call, std::exchange(floats, 0));
      }
    }
  }
  if (!bundles_.empty()) RunWave(call, floats);
}

void Indexer::RunWave(const Call& call, int floats) {
  if (floats > Count(scores_)) scores_.resize(floats);
  int spans = 0;
  for (const RowBundle& bundle : bundles_) spans += bundle.spans;
  const int task_spans = CeilDiv(spans, kIndexTasksPerThread * pool_.size());
  tasks_.clear();
  for (int index = 0; index < Count(bundles_); ++index) {
    for (int first = 0; first < bundles_[index].spans; first += task_spans) {
      tasks_.push_back({index, first, std::min(first + task_spans, bundles_[index].spans)});
    }
  }
  pool_.ParallelFor(Count(tasks_),
                    [&](int task, int thread) { Score(call, tasks_[task], scratch_[thread]); });

  // Bundles differ in length, so some of these tasks have no row.
  const int most_rows = std::ranges::max(bundles_, {}, [](const RowBundle& each) {
                          return each.span.rows;
                        }).span.rows;
  pool_.ParallelFor(Count(bundles_) * most_rows, [&](int task, int thread) {
    const RowBundle& bundle = bundles_[task / most_rows];
    const int row = task % most_rows;
    if (row >= bundle.span.rows) return;
    ChooseBest(std::span(scores_).subspan(bundle.scores + row * bundle.spans * kKeySpan,
                                          call.choice.Candidates(bundle.span.start + row)),
               call.ChosenOf(bundle.first_row + row), scratch_[thread].ranks);
  });
  bundles_.clear();
}

void Indexer::Score(const Call& call, const Task& task, Scratch& scratch) {
  const RowBundle& bundle = bundles_[task.bundle];
  const KvShape& shape = call.keys.shape();
  const int dim = shape.index.dim;
  const int heads = call.q.cols / dim;
  const int rows = bundle.span.rows;
  if (rows * heads > Count(scratch.queries)) scratch.queries.resize(rows * heads);
  for (int i = 0; i < rows * heads; ++i) {
    std::copy_n(call.q.Row(bundle.first_row + i / heads) + i % heads * dim, dim,
                scratch.queries[i].values);
  }

  for (int first = task.first_span * kKeySpan; first < task.end_span * kKeySpan;
       first += kKeySpan) {
    const auto keys_of = [&](int row) {
      return std::min(call.choice.Candidates(bundle.span.start + row) - first, kKeySpan);
    };
    const KeySpan span = scratch.stage.Load(
        kernels_, {.dtype = shape.dtype, .head_dim = dim}, {0, keys_of(rows - 1)}, [&](int key) {
          return call.keys.At(bundle.span.blocks, call.choice.LastOfGroup(first + key), call.layer);
        });
    for (int row = 0; row < rows; ++row) {
      if (keys_of(row) <= 0) continue;
      kernels_.score_index(span, keys_of(row), &scratch.queries[row * heads],
                           call.weights.Row(bundle.first_row + row), heads,
                           &scores_[bundle.scores + row * bundle.spans * kKeySpan + first]);
    }
  }
}

}  // namespace lockstep::cpu
