#include "ops/cuda/kernels/indexer.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/float_mma.cuh"
#include "ops/cuda/kernels/selection.cuh"
#include "ops/cuda/kernels/tiles.cuh"
#include "ops/kv_cache.h"

namespace lockstep::cuda {
namespace {

static_assert(IndexShape::kMaxHeads <= kIndexThreads);

__global__ void StoreIndexKeys(const IndexArgs* args) {
  const IndexArgs& a = *args;
  const int dim = Thread().x;
  if (Block().x >= a.row_count || dim >= a.keys.padded_dim) return;
  const IndexRow row = a.rows[Block().x];
  if (a.only_last && !a.choice.EndsGroup(row.position)) return;
  StoreCached(a.keys.dtype, dim < a.keys.dim ? a.x.Row(Block().x)[dim] : 0,
              a.KeyAt(row.table, row.position), dim);
}

// Replaces the key of each row that ends a group with the mean of the group's stored keys.
__global__ void PoolIndexKeys(const IndexArgs* args) {
  const IndexArgs& a = *args;
  const int dim = Thread().x;
  if (Block().x >= a.row_count || dim >= a.keys.dim) return;
  const IndexRow row = a.rows[Block().x];
  if (!a.choice.EndsGroup(row.position)) return;
  float sum = 0;
  for (int position = row.position + 1 - a.choice.pool; position <= row.position; ++position) {
    sum += LoadCached(a.keys.dtype, a.KeyAt(row.table, position), dim);
  }
  a.x.Row(Block().x)[dim] = sum / static_cast<float>(a.choice.pool);
}

struct alignas(16) IndexShared {
  float weights[IndexShape::kMaxHeads];
};

// Returns how many groups the block's row must score, or zero if there are none for this block,
// which takes `block_keys` at a time. Otherwise it first brings the row's weights to shared memory,
// and its queries as numbers of `dtype`.
__device__ int StartScoring(const IndexArgs& a, int block_keys, DType dtype) {
  const int row = Block().x;
  if (row >= a.row_count || a.choice.Skipped(a.rows[row].position) == 0) return 0;
  const int count = a.choice.Candidates(a.rows[row].position);
  if (Block().y * block_keys >= count) return 0;

  const int own = Thread().x;
  float weight = own < a.heads ? 1 : 0;
  if (own < a.heads && a.weights.data != nullptr) weight = a.weights.Row(row)[own];
  if (own < a.padded_heads()) Shared<IndexShared>().weights[own] = weight;
  for (int head = 0; head < a.padded_heads(); ++head) {
    for (int dim = own; dim < a.keys.padded_dim; dim += kIndexThreads) {
      const bool given = head < a.heads && dim < a.keys.dim;
      StoreCached(dtype, given ? a.x.Row(row)[head * a.keys.dim + dim] : 0,
                  SharedBeyond<IndexShared>(), head * a.query_stride() + dim);
    }
  }
  __syncthreads();
  return count;
}

__device__ float AddHeadScore(float sum, int head, float dot) {
  return fmaf(Shared<IndexShared>().weights[head], dot > 0 ? dot : 0, sum);
}

__device__ void SaveIndexScore(const IndexArgs& a, int group, float score) {
  a.scores.Row(Block().x)[group] = fminf(score, math::kInfinity);  // A NaN becomes infinite.
}

template <DType kType>
__device__ void WidenIndexStepAs(const std::byte* key, int dim, float (&out)[kIndexDimStep]) {
  constexpr int kBytes = SizeOf(kType);
#pragma unroll
  for (int vector = 0; vector < kBytes; ++vector) {
    std::uint32_t words[4];
    LoadWords(reinterpret_cast<const uint4*>(key + dim * kBytes) + vector, words);
#pragma unroll
    for (int i = 0; i < 4; ++i) WidenWord<kType>(words[i], out + (4 * vector + i) * 4 / kBytes);
  }
}

__device__ void WidenIndexStep(DType dtype, const std::byte* key, int dim,
                               float (&out)[kIndexDimStep]) {
  if (dtype == DType::kBFloat16) return WidenIndexStepAs<DType::kBFloat16>(key, dim, out);
  if (dtype == DType::kFloat16) return WidenIndexStepAs<DType::kFloat16>(key, dim, out);
  if (dtype == DType::kFloat8E4M3) return WidenIndexStepAs<DType::kFloat8E4M3>(key, dim, out);
  if (dtype == DType::kFloat8E5M2) return WidenIndexStepAs<DType::kFloat8E5M2>(key, dim, out);
  WidenIndexStepAs<DType::kFloat32>(key, dim, out);
}

// A thread takes one key through eight heads at a time.
__global__ void __launch_bounds__(kIndexThreads, 2) ScoreKeys(const IndexArgs* args) {
  const IndexArgs a = *args;
  const int count = StartScoring(a, kIndexThreads, DType::kFloat32);
  for (int group = Block().y * kIndexThreads + Thread().x; group < count;
       group += Blocks().y * kIndexThreads) {
    const std::byte* const key = a.KeyAt(a.rows[Block().x].table, a.choice.LastOfGroup(group));
    float score = 0;
    for (int first = 0; first < a.heads; first += kIndexHeadStep) {
      const float* const queries = SharedBeyond<IndexShared>() + first * a.query_stride();
      float dots[kIndexHeadStep] = {};
#pragma unroll 1
      for (int dim = 0; dim < a.keys.padded_dim; dim += kIndexDimStep) {
        float wide[kIndexDimStep];
        WidenIndexStep(a.keys.dtype, key, dim, wide);
#pragma unroll
        for (int i = 0; i < kIndexHeadStep * kIndexDimStep / 4; ++i) {
          const int head = i % kIndexHeadStep;
          const int at = i / kIndexHeadStep * 4;
          const float4 q =
              *reinterpret_cast<const float4*>(queries + head * a.query_stride() + dim + at);
          const float* const k = wide + at;
          dots[head] =
              fmaf(q.w, k[3], fmaf(q.z, k[2], fmaf(q.y, k[1], fmaf(q.x, k[0], dots[head]))));
        }
      }
#pragma unroll
      for (int head = 0; head < kIndexHeadStep; ++head) {
        score = AddHeadScore(score, first + head, dots[head]);
      }
    }
    SaveIndexScore(a, group, score);
  }
}

// Returns numbers 2 `pair` and 2 `pair` + 1 of a key as factors of `kType`.
template <DType kType>
__device__ std::uint32_t IndexFactors(DType dtype, const std::byte* key, int pair) {
  if (dtype == kType) return __ldg(reinterpret_cast<const std::uint32_t*>(key) + pair);
  const std::uint32_t codes = __ldg(reinterpret_cast<const std::uint16_t*>(key) + pair);
  return WidenBytePair(dtype, codes, 0);
}

// A warp keeps 16 keys in its registers, as the operand A, and takes them through eight heads at a
// time. Lane 4 g + t gets the keys g and g + 8, and the heads 2 t and 2 t + 1.
template <DType kType>
__global__ void __launch_bounds__(kIndexThreads, 2) ScoreKeyTiles(const IndexArgs* args) {
  constexpr int kWarpKeys = 16;
  constexpr int kBlockKeys = kIndexThreads / kWarp * kWarpKeys;
  constexpr int kSteps = IndexShape::kMaxDim / kIndexDimStep;
  const IndexArgs a = *args;
  const int count = StartScoring(a, kBlockKeys, kType);
  const int steps = a.keys.padded_dim / kIndexDimStep;
  const int g = Thread().x % kWarp / 4;
  const int t = Thread().x % 4;
  for (int first = Block().y * kBlockKeys + Thread().x / kWarp * kWarpKeys; first < count;
       first += Blocks().y * kBlockKeys) {
    std::uint32_t keys[kSteps][4] = {};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const std::byte* const key =
          a.KeyAt(a.rows[Block().x].table, a.choice.LastOfGroup(min(first + g + 8 * i, count - 1)));
#pragma unroll
      for (int half = 0; half < 2 * kSteps; ++half) {
        if (half / 2 >= steps) continue;
        keys[half / 2][half % 2 * 2 + i] = IndexFactors<kType>(a.keys.dtype, key, 4 * half + t);
      }
    }

    float sums[2] = {};
    for (int head = 0; head < a.heads; head += kIndexHeadStep) {
      const auto* const query =
          reinterpret_cast<const std::uint32_t*>(SharedBeyond<IndexShared>()) +
          (head + g) * a.query_stride() / 2 + t;
      float dots[4] = {};
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
        if (step >= steps) continue;
        ptx::MultiplyInWarp<kType>(keys[step], {query[8 * step], query[8 * step + 4]}, dots);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        sums[i / 2] = AddHeadScore(sums[i / 2], head + 2 * t + i % 2, dots[i]);
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      sums[i] += __shfl_xor_sync(kWholeWarp, sums[i], 1);
      sums[i] += __shfl_xor_sync(kWholeWarp, sums[i], 2);
      if (t == 0 && first + g + 8 * i < count) SaveIndexScore(a, first + g + 8 * i, sums[i]);
    }
  }
}

// Finds the cut as the sampler does for top_k. Each warp then lists the chosen groups of one run.
__global__ void __launch_bounds__(kSelectKeysThreads, 1) SelectKeys(const IndexArgs* args) {
  const IndexArgs& a = *args;
  if (Block().x >= a.row_count) return;
  const int count = a.choice.Candidates(a.rows[Block().x].position);
  const int top_k = a.choice.top_k;
  float* const chosen = a.chosen.Row(Block().x);
  if (count <= top_k) {
    for (int i = Thread().x; i < top_k; i += Threads().x) {
      chosen[i] = static_cast<float>(i < count ? i : -1);
    }
    return;
  }

  const float* const scores = a.scores.Row(Block().x);
  auto& shared = Shared<SelectionShared>();
  // All go by the same id, so the cut is one of values, and no length is too great for a Key.
  const Key cutoff = SelectCount(
      [&](const auto& body) {
        for (int i = Thread().x; i < count; i += Threads().x) body(0, scores[i]);
      },
      top_k, shared);

  constexpr int kWarps = kSelectKeysThreads / kWarp;
  const int lane = Thread().x % kWarp;
  const int warp = Thread().x / kWarp;
  const int run = CeilDiv(count, +kSelectKeysThreads) * kWarp;
  const int end = min(count, (warp + 1) * run);
  const auto votes = [&](int first, bool tied) {
    const bool own = first + lane < end;
    const Key key = own ? KeyOf(scores[first + lane], 0) : 0;
    return __ballot_sync(kWholeWarp, own && (tied ? key == cutoff : key > cutoff));
  };
  int above = 0;
  int ties = 0;
  for (int first = warp * run; first < end; first += kWarp) {
    above += __popc(votes(first, false));
    ties += __popc(votes(first, true));
  }
  if (lane == 0) {
    shared.warps[warp] = above;
    shared.warps[kWarps + warp] = ties;
  }
  __syncthreads();

  // From here on, `above` and `ties` count the groups before the warp's next.
  above = ties = 0;
  int wanted_ties = top_k;
  for (int other = 0; other < kWarps; ++other) {
    wanted_ties -= static_cast<int>(shared.warps[other]);
    if (other >= warp) continue;
    above += static_cast<int>(shared.warps[other]);
    ties += static_cast<int>(shared.warps[kWarps + other]);
  }
  for (int first = warp * run; first < end; first += kWarp) {
    const unsigned higher = votes(first, false);
    const unsigned tied = votes(first, true);
    const unsigned earlier = (1U << lane) - 1;
    const int tie = ties + __popc(tied & earlier);
    if ((higher >> lane & 1) != 0 || ((tied >> lane & 1) != 0 && tie < wanted_ties)) {
      chosen[above + __popc(higher & earlier) + min(tie, wanted_ties)] =
          static_cast<float>(first + lane);
    }
    above += __popc(higher);
    ties += __popc(tied);
  }
}

}  // namespace

const Kernel<IndexArgs> kStoreIndexKeys{"StoreIndexKeys", StoreIndexKeys};
const Kernel<IndexArgs> kPoolIndexKeys{"PoolIndexKeys", PoolIndexKeys};
const Kernel<IndexArgs> kScoreKeys{"ScoreKeys", ScoreKeys, sizeof(IndexShared)};
const Kernel<IndexArgs> kSelectKeys{"SelectKeys", SelectKeys, sizeof(SelectionShared)};

const Kernel<IndexArgs>& ScoreKeysOnTensorCores(DType cache) {
  static const Kernel<IndexArgs> kKernels[] = {
      {"ScoreKeyTiles<float16>", ScoreKeyTiles<DType::kFloat16>, sizeof(IndexShared)},
      {"ScoreKeyTiles<bfloat16>", ScoreKeyTiles<DType::kBFloat16>, sizeof(IndexShared)}};
  return kKernels[cache == DType::kBFloat16 ? 1 : 0];
}

}  // namespace lockstep::cuda
