// The kernels that write a cache for tensor cores.

#include <limits>

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/mma_attention.h"
#include "ops/kv_cache.h"
#include "ops/online_softmax.h"

namespace lockstep::cuda {
namespace {

constexpr int kLanePairs = KvShape::kMaxHeadDim / 2 / kWarp;

struct HeadsShared {
  float heads[kHeadWarps][KvShape::kMaxHeadDim];
};

// Lane l has the pairs of neighbours l, l + 32 and so on. Zeros follow the head.
using LaneShare = float[kLanePairs][2];

// Gives the bits of RmsNorm, Rotate and Scale.
__device__ void TransformHead(const HeadSource& source, int row, int head, int dims,
                              LaneShare& out) {
  float* const x = Shared<HeadsShared>().heads[Thread().y];
  const float* const given = source.x.Row(row) + head * dims;
  __syncwarp();
#pragma unroll 4
  for (int i = Thread().x; i < dims; i += kWarp) x[i] = __ldg(given + i);
  __syncwarp();
  if (source.gain != nullptr) {
    float squares = 0;
    for (int i = Thread().x % kLanes; i < dims; i += kLanes) squares = fmaf(x[i], x[i], squares);
    const float inverse = 1 / sqrtf(FoldLanes(squares) / static_cast<float>(dims) + source.epsilon);
    __syncwarp();
    for (int i = Thread().x; i < dims; i += kWarp) x[i] = x[i] * inverse * __ldg(source.gain + i);
    __syncwarp();
  }
  for (int i = Thread().x; i < source.pairs; i += kWarp) {
    const float cos = __ldg(source.angles.Row(row) + i);
    const float sin = __ldg(source.angles.Row(row) + source.pairs + i);
    const float first = x[i];
    const float second = x[source.pairs + i];
    x[i] = first * cos - second * sin;
    x[source.pairs + i] = second * cos + first * sin;
  }
  __syncwarp();
#pragma unroll
  for (int j = 0; j < 2 * kLanePairs; ++j) {
    const int i = 2 * (j / 2 * kWarp + Thread().x) + j % 2;
    float number = i < dims ? x[i] : 0;
    if (i < dims && source.factors != nullptr) number *= __ldg(source.factors + head * dims + i);
    out[j / 2][j % 2] = number;
  }
}

template <DType kType>
__device__ std::uint32_t CachedPairOf(const float (&pair)[2]) {
  return NarrowForCache<kType>(pair[0]) | std::uint32_t{NarrowForCache<kType>(pair[1])}
                                              << 8 * SizeOf(kType);
}

__device__ std::uint32_t CachedPair(DType dtype, const float (&pair)[2]) {
  if (dtype == DType::kBFloat16) return CachedPairOf<DType::kBFloat16>(pair);
  if (dtype == DType::kFloat16) return CachedPairOf<DType::kFloat16>(pair);
  if (dtype == DType::kFloat8E4M3) return CachedPairOf<DType::kFloat8E4M3>(pair);
  return CachedPairOf<DType::kFloat8E5M2>(pair);
}

__device__ void StoreQuery(const PrepareArgs& a, int row, int head, const LaneShare& share) {
  const int pairs = PaddedHead(a.cache.head_dim) / 2;
  const int lane = Thread().x;
  std::uint32_t* const out = a.queries + (std::int64_t{row} * a.heads + head) * pairs +
                             lane / 16 * 16 + lane % 4 * 4 + lane % 16 / 4;
#pragma unroll
  for (int j = 0; j < kLanePairs; ++j) {
    if (j * kWarp < pairs) {
      out[j * kWarp] = CachedPair(online_softmax::FactorType(a.dtype), share[j]);
    }
  }
}

__device__ void StoreInCache(const PrepareArgs& a, std::byte* out, const LaneShare& share) {
#pragma unroll
  for (int j = 0; j < kLanePairs; ++j) {
    const int pair = j * kWarp + Thread().x;
    if (2 * pair >= a.cache.dims) continue;
    const std::uint32_t bits = CachedPair(a.dtype, share[j]);
    if (SizeOf(a.dtype) == 2) {
      reinterpret_cast<std::uint32_t*>(out)[pair] = bits;
    } else {
      reinterpret_cast<std::uint16_t*>(out)[pair] = static_cast<std::uint16_t>(bits);
    }
  }
}

// Rows that do not see a value still multiply it, by zero. So the cache holds only finite values,
// and a NaN in the key, whose score those rows drop, marks one that was not.
__global__ void PrepareHeads(const PrepareArgs* args) {
  const PrepareArgs& a = *args;
  const int row = Block().x;
  const int head = Block().y * kHeadWarps + Thread().y;
  const int kv_head = head - a.heads;
  if (row >= a.rows || kv_head >= a.cache.kv_heads) return;
  LaneShare share;
  if (kv_head < 0) {
    TransformHead(a.query, row, head, a.cache.head_dim, share);
    return StoreQuery(a, row, head, share);
  }

  const CacheSlot slot = a.slots[row];
  TransformHead(a.value, row, kv_head, a.cache.head_dim, share);
  bool spoiled = false;
#pragma unroll
  for (int j = 0; j < 2 * kLanePairs; ++j) {
    if (fabsf(share[j / 2][j % 2]) < math::kInfinity) continue;
    share[j / 2][j % 2] = 0;
    spoiled = true;
  }
  StoreInCache(a, a.cache.Row(slot.block, kv_head, true, slot.slot), share);
  TransformHead(a.key, row, kv_head, a.cache.head_dim, share);
  if (spoiled) share[0][0] = std::numeric_limits<float>::quiet_NaN();
  StoreInCache(a, a.cache.Row(slot.block, kv_head, false, slot.slot), share);
}

// All ones are a NaN in every type.
__global__ void PoisonSlots(const PoisonArgs* args) {
  CacheView cache = args->cache;
  cache.data += Block().y * args->layer_bytes;
  const CacheSlot first = args->first;
  for (int half = 0; half < 2; ++half) {
    auto* const out =
        reinterpret_cast<uint4*>(cache.Row(first.block, Block().x, half == 1, first.slot));
    for (int i = Thread().x; i < (cache.block_size - first.slot) * cache.vectors; i += kWarp) {
      out[i] = {~0U, ~0U, ~0U, ~0U};
    }
  }
}

}  // namespace

const Kernel<PrepareArgs> kPrepareHeads{"PrepareHeads", PrepareHeads, sizeof(HeadsShared)};
const Kernel<PoisonArgs> kPoisonSlots{"PoisonSlots", PoisonSlots};

}  // namespace lockstep::cuda
