#include "ops/cuda/indexer.h"

#include <algorithm>

#include "ops/cuda/device_cache.h"
#include "ops/cuda/kernels/indexer.h"
#include "ops/shapes.h"

namespace lockstep::cuda {
namespace {

// Blocks that score, for each multiprocessor and for each row.
constexpr int kScoringBlocks = 8;
constexpr int kMostScoringShares = 256;

}  // namespace

void StoreIndexKeys(Ops& ops, Launcher& launcher, Matrix k, AttentionPlan& plan,
                    const IndexerSpec& spec) {
  auto& cache = dynamic_cast<DeviceCache&>(plan.cache);
  CheckIndexStore(k, plan.sequences, spec, cache.shape());
  IndexArgs args = cache.IndexArgsFor(plan, spec);
  args.x = ViewOf(k);
  const Grid grid{{Padded(k.rows)}, {args.keys.padded_dim}};
  if (args.choice.pool > 1) {
    launcher.Add(kStoreIndexKeys, grid, args);
    launcher.Add(kPoolIndexKeys, grid, args);
  }
  TransformHeads(ops, spec.key, k.cols, k);
  args.only_last = true;
  launcher.Add(kStoreIndexKeys, grid, args);
}

// Only a batch whose scores exceed a wave has launches that depend on the length of a context.
void ChooseKeys(Ops& ops, const Context& context, Matrix q, std::optional<Matrix> weights,
                AttentionPlan& plan, const IndexerSpec& spec, Matrix chosen) {
  auto& cache = dynamic_cast<DeviceCache&>(plan.cache);
  const KvShape& shape = cache.shape();
  CheckChoice(q, weights, plan.sequences, spec, shape, chosen);
  TransformHeads(ops, spec.query, shape.index.dim, q);
  IndexArgs args = cache.IndexArgsFor(plan, spec);
  args.choice.top_k = chosen.cols;
  args.heads = q.cols / shape.index.dim;

  int most = 1;
  for (const SequenceSpan& sequence : plan.sequences) {
    most = std::max(most, args.choice.Candidates(sequence.start + sequence.rows - 1));
  }
  const int wave_rows = context.WaveRows(q.rows, std::int64_t{4} * most);
  context.workspace.Divide(
      [&](Workspace& space) { args.scores = ViewOf(space.Take(wave_rows, most)); });

  const bool on_tensor_cores = context.uses_tensor_cores() && shape.dtype != DType::kFloat32;
  const Kernel<IndexArgs>& score =
      on_tensor_cores ? ScoreKeysOnTensorCores(shape.dtype) : kScoreKeys;
  const int query_bytes = args.padded_heads() * args.query_stride() * (on_tensor_cores ? 2 : 4);
  Launcher& launcher = context.launcher;
  for (int first = 0; first < q.rows; first += wave_rows, args.rows += args.row_count) {
    args.row_count = std::min(wave_rows, q.rows - first);
    args.x = ViewOf(q.Rows(first, args.row_count));
    if (weights) args.weights = ViewOf(weights->Rows(first, args.row_count));
    args.chosen = ViewOf(chosen.Rows(first, args.row_count));
    const int rows = Padded(args.row_count);
    const int shares =
        std::clamp(kScoringBlocks * launcher.gpu().multiprocessors() / rows, 1, kMostScoringShares);
    launcher.Add(score, {{rows, shares}, {kIndexThreads}, query_bytes}, args);
    launcher.Add(kSelectKeys, {{rows}, {kSelectKeysThreads}}, args);
  }
}

}  // namespace lockstep::cuda
