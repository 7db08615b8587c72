#include "ops/cuda/kernels/experts.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/ranking.h"

namespace lockstep::cuda {
namespace {

struct alignas(16) RouteShared {
  float max;
  float divisor;
};

// Lowers the keys outside the best groups below all others. All threads of a block call it.
__device__ void KeepBestGroups(const RouteArgs& a, float* keys, float* group_keys) {
  const int size = a.experts / a.groups;
  for (int group = Thread().x; group < a.groups; group += Threads().x) {
    group_keys[group] = recipe::GroupKey(keys + group * size, size);
  }
  __syncthreads();
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    if (recipe::RankAmong(group_keys, a.groups, expert / size) < a.top_groups) continue;
    keys[expert] = -math::kInfinity;
  }
  __syncthreads();
}

// Returns what divides the chosen scores. All threads of a warp call it.
__device__ float DivisorOfScores(const RouteArgs& a, const float* logits, const float* scores,
                                 float max) {
  if (a.normalize) {
    float sum = 0;
    for (int slot = 0; slot < a.top_k; ++slot) sum += scores[slot];
    return sum + a.epsilon;
  }
  if (a.sigmoid) return 1;
  double total = 0;
  for (int run = 0; run * kExpRun < a.experts; ++run) total += SumExp(logits, a.experts, run, max);
  return static_cast<float>(total);
}

// An expert's rank is the number of those that beat it, which its thread counts alone.
__global__ void Route(const RouteArgs* args) {
  const RouteArgs a = *args;
  const int row = Block().x;
  if (row >= a.rows) return;
  auto& shared = Shared<RouteShared>();
  const float* const logits = a.logits.Row(row);
  float* const keys = SharedBeyond<RouteShared>();
  int* const taken = reinterpret_cast<int*>(keys + a.experts);

  bool nan = false;
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    float score = a.sigmoid ? math::Sigmoid(logits[expert]) : logits[expert];
    if (a.choice_bias != nullptr) score += a.choice_bias[expert];
    nan |= std::isnan(score);
    keys[expert] = recipe::RankingKey(score);
  }
  nan = __syncthreads_or(nan) != 0;
  if (a.top_groups < a.groups) KeepBestGroups(a, keys, keys + 2 * a.experts);
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    const int rank = recipe::RankAmong(keys, a.experts, expert);
    taken[expert] = rank < a.top_k ? 1 : 0;
    if (rank == 0) shared.max = keys[expert];
  }
  __syncthreads();

  float* const chosen = a.chosen.Row(row);
  float* const weights = a.weights.Row(row);
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    if (taken[expert] == 0) continue;
    int slot = 0;
#pragma unroll 8
    for (int other = 0; other < expert; ++other) slot += taken[other];
    chosen[slot] = static_cast<float>(expert);
    weights[slot] =
        a.sigmoid ? math::Sigmoid(logits[expert]) : math::Exp(keys[expert] - shared.max);
  }
  __syncthreads();

  if (Thread().x < kWarp) {
    const float divisor = DivisorOfScores(a, logits, weights, shared.max);
    if (Thread().x == 0) shared.divisor = nan ? std::bit_cast<float>(0x7FC00000) : divisor;
  }
  __syncthreads();
  for (int slot = Thread().x; slot < a.top_k; slot += Threads().x) {
    float weight = weights[slot] / shared.divisor * a.scale;
    if (a.expert_scales != nullptr) weight *= a.expert_scales[static_cast<int>(chosen[slot])];
    weights[slot] = weight;
  }
  if (a.shared != SharedWeight::kNone && Thread().x == 0) {
    weights[a.top_k] = a.shared == SharedWeight::kGated ? math::Sigmoid(logits[a.experts]) : 1;
  }
}

struct alignas(16) GroupShared {
  int positions;
  int panels;
};

// A counting sort. The atomics leave the order of the queue to chance, but no result is stored by
// its position in the queue.
__global__ void GroupVisits(const GroupArgs* args) {
  const GroupArgs a = *args;
  auto& used = Shared<GroupShared>();
  int* const counts = reinterpret_cast<int*>(SharedBeyond<GroupShared>());
  if (Thread().x == 0) used = {};
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) counts[expert] = 0;
  __syncthreads();
  for (int visit = Thread().x; visit < a.visits; visit += Threads().x) {
    const auto expert = static_cast<int>(a.chosen.Row(visit / a.top_k)[visit % a.top_k]);
    a.out.experts[visit] = expert;
    atomicAdd(&counts[expert], 1);
  }
  __syncthreads();

  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    const int count = counts[expert];
    if (count == 0) continue;
    const int first = atomicAdd(&used.positions, count);
    Panel* panel = a.out.panels + atomicAdd(&used.panels, CeilDiv(count, a.panel_rows));
    for (int done = 0; done < count; done += a.panel_rows) {
      *panel++ = {expert, first + done, min(count - done, a.panel_rows)};
    }
    counts[expert] = first;
  }
  __syncthreads();

  if (Thread().x == 0) *a.out.panel_count = used.panels;
  for (int visit = Thread().x; visit < a.visits; visit += Threads().x) {
    a.out.queue[atomicAdd(&counts[a.out.experts[visit]], 1)] = visit;
  }
}

__global__ void ListHeadVisits(const HeadVisitArgs* args) {
  const HeadVisitArgs a = *args;
  const int head = Block().x;
  const int panels = CeilDiv(a.tokens, a.panel_rows);
  if (head == 0 && Thread().x == 0) *a.out.panel_count = Blocks().x * panels;
  for (int token = Thread().x; token < a.tokens; token += Threads().x) {
    const int position = head * a.tokens + token;
    a.out.queue[position] = token * Blocks().x + head;
    if (token % a.panel_rows != 0) continue;
    a.out.panels[head * panels + token / a.panel_rows] = {head, position,
                                                          min(a.tokens - token, a.panel_rows)};
  }
}

__global__ void MixResults(const MixArgs* args) {
  const MixArgs a = *args;
  const int row = Block().x;
  const int col = Block().y * Threads().x + Thread().x;
  if (row >= a.rows || col >= a.cols) return;
  float x = a.out.Row(row)[col];
  const float* const weights = a.weights.Row(row);
#pragma unroll 4
  for (int i = 0; i < a.top_k; ++i) {
    x = fmaf(a.results.Row(row * a.top_k + i)[col], weights[i], x);
  }
  if (a.shared_results.data != nullptr) {
    x = fmaf(a.shared_results.Row(row)[col], weights[a.top_k], x);
  }
  a.out.Row(row)[col] = x;
}

}  // namespace

const Kernel<RouteArgs> kRoute{"Route", Route, sizeof(RouteShared)};
const Kernel<HeadVisitArgs> kListHeadVisits{"ListHeadVisits", ListHeadVisits};
const Kernel<GroupArgs> kGroupVisits{"GroupVisits", GroupVisits, sizeof(GroupShared)};
const Kernel<MixArgs> kMixResults{"MixResults", MixResults};

}  // namespace lockstep::cuda
