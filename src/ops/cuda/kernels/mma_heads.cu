// The kernels that write a cache for tensor cores.

#include <limits>

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/mma_attention.h"
#include "ops/kv_cache.h"
#include "ops/online_softmax.h"

namespace lockstep::cuda {
namespace {

struct HeadsShared {
  float heads[kHeadWarps][KvShape::kMaxLatentKeyDim];
};

// The head that the warp is working on.
__device__ float* WarpHead() { return Shared<HeadsShared>().heads[Thread().y]; }

// Gives the bits of RmsNorm, Rotate and Scale, in WarpHead.
__device__ void TransformHead(const HeadSource& source, int row, int head, int dims) {
  float* const x = WarpHead();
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
  if (source.factors == nullptr) return;
  for (int i = Thread().x; i < dims; i += kWarp) x[i] *= __ldg(source.factors + head * dims + i);
  __syncwarp();
}

template <DType kType>
__device__ std::uint32_t CachedPairOf(const float (&pair)[2]) {
  return NarrowForCache<kType>(pair[0]) | std::uint32_t{NarrowForCache<kType>(pair[1])}
                                              << 8 * SizeOf(kType);
}

// Returns a pair of neighbours of WarpHead, which zeros follow.
__device__ std::uint32_t CachedPair(DType dtype, int dims, int index) {
  const float pair[] = {2 * index < dims ? WarpHead()[2 * index] : 0,
                        2 * index + 1 < dims ? WarpHead()[2 * index + 1] : 0};
  if (dtype == DType::kBFloat16) return CachedPairOf<DType::kBFloat16>(pair);
  if (dtype == DType::kFloat16) return CachedPairOf<DType::kFloat16>(pair);
  if (dtype == DType::kFloat8E4M3) return CachedPairOf<DType::kFloat8E4M3>(pair);
  return CachedPairOf<DType::kFloat8E5M2>(pair);
}

__device__ void StoreQuery(const PrepareArgs& a, int row, int head) {
  const int pairs = PaddedHead(a.cache.head_dim) / 2;
  const int lane = Thread().x;
  std::uint32_t* const out = a.queries + (std::int64_t{row} * a.heads + head) * pairs +
                             lane / 16 * 16 + lane % 4 * 4 + lane % 16 / 4;
  for (int first = 0; first < pairs; first += kWarp) {
    out[first] = CachedPair(online_softmax::FactorType(a.dtype), a.cache.head_dim, first + lane);
  }
}

__device__ void StoreInCache(const PrepareArgs& a, std::byte* out) {
  for (int pair = Thread().x; 2 * pair < a.cache.dims; pair += kWarp) {
    const std::uint32_t bits = CachedPair(a.dtype, a.cache.head_dim, pair);
    if (SizeOf(a.dtype) == 2) {
      reinterpret_cast<std::uint32_t*>(out)[pair] = bits;
    } else {
      reinterpret_cast<std::uint16_t*>(out)[pair] = static_cast<std::uint16_t>(bits);
    }
  }
}

// Zeroes what is not finite among the first `dims` of WarpHead, and returns whether there was any.
__device__ bool ClearSpoiled(int dims) {
  bool spoiled = false;
  for (int i = Thread().x; i < dims; i += kWarp) {
    if (fabsf(WarpHead()[i]) < math::kInfinity) continue;
    WarpHead()[i] = 0;
    spoiled = true;
  }
  __syncwarp();
  return __any_sync(kWholeWarp, spoiled) != 0;
}

// Rows that do not see a value still multiply it, by zero. So the cache holds only finite values,
// and a NaN in the key, whose score those rows drop, marks one that was not.
__global__ void PrepareHeads(const PrepareArgs* args) {
  const PrepareArgs& a = *args;
  const int row = Block().x;
  const int head = Block().y * kHeadWarps + Thread().y;
  const int kv_head = head - a.heads;
  if (row >= a.rows || kv_head >= a.kv_heads) return;
  const int dims = a.cache.head_dim;
  if (kv_head < 0) {
    TransformHead(a.query, row, head, dims);
    return StoreQuery(a, row, head);
  }

  const CacheSlot slot = a.slots[row];
  TransformHead(a.cache.latent() ? a.key : a.value, row, kv_head, dims);
  const bool spoiled = ClearSpoiled(a.cache.value_dim);
  if (!a.cache.latent()) {
    StoreInCache(a, a.cache.Row(slot.block, kv_head, true, slot.slot));
    TransformHead(a.key, row, kv_head, dims);
  }
  // The last dimension of a key is never part of a value.
  if (spoiled && Thread().x == 0) WarpHead()[dims - 1] = std::numeric_limits<float>::quiet_NaN();
  __syncwarp();
  StoreInCache(a, a.cache.Row(slot.block, kv_head, false, slot.slot));
}

// All ones are a NaN in every type.
__global__ void PoisonSlots(const PoisonArgs* args) {
  CacheView cache = args->cache;
  cache.data += Block().y * args->layer_bytes;
  const CacheSlot first = args->first;
  for (int half = 0; half < cache.halves(); ++half) {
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
