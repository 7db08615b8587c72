#include "ops/cuda/kernels/experts.h"

#include "ops/cuda/kernels/device.cuh"

namespace lockstep::cuda {
namespace {

struct alignas(16) RouteShared {
  float max;
  float sum;
};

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
    const float logit = logits[expert];
    nan |= std::isnan(logit);
    keys[expert] = std::isnan(logit) ? -math::kInfinity : logit;
  }
  nan = __syncthreads_or(nan) != 0;
  for (int expert = Thread().x; expert < a.experts; expert += Threads().x) {
    const float key = keys[expert];
    int rank = 0;
#pragma unroll 8
    for (int other = 0; other < a.experts; ++other) {
      rank += keys[other] > key || (keys[other] == key && other < expert) ? 1 : 0;
    }
    taken[expert] = rank < a.top_k ? 1 : 0;
    if (rank == 0) shared.max = nan ? std::bit_cast<float>(0x7FC00000) : key;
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
    weights[slot] = math::Exp(keys[expert] - shared.max);
  }
  __syncthreads();

  if (Thread().x < kWarp) {
    float sum = 0;
    if (a.normalize) {
      for (int slot = 0; slot < a.top_k; ++slot) sum += weights[slot];
    } else {
      double total = 0;
      for (int run = 0; run * kExpRun < a.experts; ++run) {
        total += SumExp(logits, a.experts, run, shared.max);
      }
      sum = static_cast<float>(total);
    }
    if (Thread().x == 0) shared.sum = sum;
  }
  __syncthreads();
  for (int slot = Thread().x; slot < a.top_k; slot += Threads().x) weights[slot] /= shared.sum;
  if (a.shared && Thread().x == 0) weights[a.top_k] = math::Sigmoid(logits[a.experts]);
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
const Kernel<GroupArgs> kGroupVisits{"GroupVisits", GroupVisits, sizeof(GroupShared)};
const Kernel<MixArgs> kMixResults{"MixResults", MixResults};

}  // namespace lockstep::cuda
