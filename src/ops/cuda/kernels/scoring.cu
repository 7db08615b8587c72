// The rank, the best tokens and the softmax's sum of a row whose token is chosen.

#include "ops/cuda/kernels/sampled_row.cuh"

namespace lockstep::cuda {
namespace {

constexpr int kSliceRuns = kSliceTokens / kExpRun;
static_assert(kSliceTokens % kExpRun == 0 &&
              sizeof(SliceResult::run_sums) == kSliceRuns * sizeof(float));

__device__ inline bool IsScored(const SampledRow& row) {
  return row.spec.scored && row.result.status == SampleStatus::kOk;
}

__global__ void __launch_bounds__(kMaxSampleThreads, 2) ScoreSlices(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  if (!IsScored(row)) return;
  float* const values = row.reported();
  if (spec.draws() && spec.mode == LogprobsMode::kProcessedLogits) {
    row.ForEachToken(row.logits, [&](int token, float y) {
      if (y == kMasked) values[token] = kMasked;
    });
  }
  const auto tokens = [&](const auto& body) { row.ForEachToken(values, body); };

  const float chosen = row.result.value;
  Key greater = 0;
  tokens([&](int, float value) { greater += value > chosen ? 1 : 0; });
  greater = Total(greater, row.shared);
  if (Thread().x == 0) row.slice.greater = static_cast<int>(greater);

  if (spec.top_count > 0) {
    const bool all = spec.top_count >= row.end - row.begin;
    const Key cutoff = all ? 0 : SelectCount(tokens, spec.top_count, row.shared);
    tokens([&](int token, float value) {
      if (KeyOf(value, token) >= cutoff) row.List(token);
    });
  }

  if (spec.reports_logits()) return;
  for (int pair = Thread().x / kWarp * 2; pair < kSliceRuns; pair += Threads().x / kLanes) {
    const int run = pair + Thread().x / kLanes % 2;
    const float sum = SumExp(values + row.begin, row.end - row.begin, run, row.result.max);
    if (run < kSliceRuns && Thread().x % kLanes == 0) row.slice.run_sums[run] = sum;
  }
}

struct MergeShared {
  SelectionShared selection;
  int collected;
};

__global__ void __launch_bounds__(kMaxSampleThreads, 2) MergeScores(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  if (!IsScored(row)) return;
  const float* const values = row.reported();
  int& collected = Shared<MergeShared>().collected;
  if (Thread().x == 0) collected = 0;
  Key greater = 0;
  row.ForEachSlice([&](const SliceResult& slice) { greater += slice.greater; });
  greater = Total(greater, row.shared);

  if (spec.top_count > 0) {
    const int count = row.progress.listed;
    const auto listed = [&](const auto& body) { row.ForEachListed(values, count, body); };
    const Key cutoff =
        count == spec.top_count ? 0 : SelectCount(listed, spec.top_count, row.shared);
    listed([&](int token, float value) {
      if (KeyOf(value, token) < cutoff) return;
      spec.top[atomicAdd(&collected, 1)] = {TokenId{token}, value};
    });
  }
  for (int i = Thread().x; i < spec.scored_tokens.size; i += Threads().x) {
    const TokenId token = spec.scored_tokens.data[i];
    spec.top[spec.top_count + i] = {token, values[ToIndex(token)]};
  }

  if (Thread().x > 0) return;
  row.result.rank = 1 + static_cast<int>(greater);
  if (spec.reports_logits()) return;
  double total = 0;
#pragma unroll 4
  for (int i = 0; i < row.slice_count; ++i) {
    for (const float sum : row.slices[i].run_sums) total += sum;
  }
  row.result.log_sum = math::Log(total);
}

}  // namespace

const Kernel<SampleArgs> kScoreSlices{"ScoreSlices", ScoreSlices, sizeof(SelectionShared)};
const Kernel<SampleArgs> kMergeScores{"MergeScores", MergeScores, sizeof(MergeShared)};

}  // namespace lockstep::cuda
