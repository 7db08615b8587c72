#include "ops/cuda/kernels/attention.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/kv_cache.h"

namespace lockstep::cuda {
namespace {

constexpr int kWarps = kKeySpan / kWarp;
constexpr int kWarpQueries =
    kBundleQueries / kWarps;  // Warp w has queries w, w + kWarps and so on.
constexpr int kLaneQuads = kPartDims / 4 / kWarp;

template <DType kType>
__global__ void StoreKv(const StoreArgs* args) {
  constexpr int kBytes = SizeOf(kType);
  constexpr int kPerVector = kVectorBytes / kBytes;
  const StoreArgs a = *args;
  const CacheView& cache = a.cache;
  const int row = Block().x;
  const int index = Block().y * Threads().x + Thread().x;
  const int vector = index % cache.vectors;
  const bool is_value = index / cache.vectors % cache.halves() != 0;
  const int head = index / cache.vectors / cache.halves();
  if (row >= a.rows || head >= cache.kv_heads) return;

  const float* const x = (is_value ? a.v.Row(row) : a.k.Row(row)) + head * cache.head_dim;
  std::uint32_t words[4] = {};
#pragma unroll
  for (int i = 0; i < kPerVector; ++i) {
    const int dim = vector * kPerVector + i;
    const auto narrow = NarrowForCache<kType>(dim < cache.head_dim ? x[dim] : 0);
    if constexpr (kBytes == 4) {
      words[i] = std::bit_cast<std::uint32_t>(narrow);
    } else {
      words[i * kBytes / 4] |= std::uint32_t{narrow} << i * kBytes % 4 * 8;
    }
  }
  const CacheSlot slot = a.slots[row];
  const int position = slot.slot % kTilePositions;
  const int in_tile = is_value ? (kTilePositions + position) * cache.vectors + vector
                               : vector * kTilePositions + position;
  reinterpret_cast<uint4*>(cache.Tile(slot.block, head, slot.slot))[in_tile] = {words[0], words[1],
                                                                                words[2], words[3]};
}

__device__ inline int KvHeadOf(const AttentionArgs& a) { return Block().y / a.parts(); }

// The first dimension of the block's part.
__device__ inline int PartStart(const AttentionArgs& a) {
  return Block().y % a.parts() * kPartDims;
}

__device__ inline int HeadOf(const AttentionArgs& a, const QueryBundle& bundle, int query) {
  return KvHeadOf(a) * a.sight.group + (bundle.first_query + query) % a.sight.group;
}

__device__ inline float* Locate(const AttentionArgs& a, View matrix, int dims,
                                const QueryBundle& bundle, int query) {
  return matrix.Row(bundle.first_row + (bundle.first_query + query) / a.sight.group) +
         HeadOf(a, bundle, query) * dims;
}

__device__ inline float* PartialOf(const AttentionArgs& a, const QueryBundle& bundle, int span,
                                   int query) {
  const int index =
      bundle.partials + (span - a.KeysOf(bundle).begin / kKeySpan) * bundle.queries + query;
  return a.partials + (std::int64_t{index} * a.columns() + Block().y) * a.partial_floats();
}

// A warp's softmax in progress, whose result is values / sum. Lane l has the dimensions from 4 l
// on, and from 128 + 4 l on.
struct Softmax {
  float4 values[kLaneQuads] = {};
  float max = -math::kInfinity;
  float sum = 0;

  __device__ static int Dim(int quad) { return 4 * (quad * kWarp + Thread().x % kWarp); }

  __device__ void StartFrom(const float* sinks, int head) {
    if (sinks == nullptr) return;
    max = sinks[head];
    sum = 1;
  }

  __device__ void Merge(const Softmax& span) {
    const float greater = span.max > max ? span.max : max;
    const float old_share = math::Exp(max - greater);
    const float new_share = math::Exp(span.max - greater);
    const auto mix = [&](float old, float added) {
      return fmaf(old, old_share, added * new_share);
    };
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const float4 added = span.values[i];
      values[i] = {mix(values[i].x, added.x), mix(values[i].y, added.y), mix(values[i].z, added.z),
                   mix(values[i].w, added.w)};
    }
    sum = mix(sum, span.sum);
    max = greater;
  }

  __device__ void Finish(const AttentionArgs& a, const QueryBundle& bundle, int query) const {
    float* const out = Locate(a, a.out, a.cache.value_dim, bundle, query) + PartStart(a);
    const int dims = a.cache.value_dim - PartStart(a);
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      const float quad[] = {values[i].x, values[i].y, values[i].z, values[i].w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (Dim(i) + j < dims) out[Dim(i) + j] = quad[j] / sum;
      }
    }
  }

  __device__ void Save(int dims, float* partial) const {
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      if (Dim(i) < dims) *reinterpret_cast<float4*>(partial + Dim(i)) = values[i];
    }
    if (Dim(0) == 0) *reinterpret_cast<float2*>(partial + dims) = {max, sum};
  }

  __device__ void Restore(int dims, const float* partial) {
#pragma unroll
    for (int i = 0; i < kLaneQuads; ++i) {
      if (Dim(i) < dims) values[i] = __ldg(reinterpret_cast<const float4*>(partial + Dim(i)));
    }
    max = __ldg(partial + dims);
    sum = __ldg(partial + dims + 1);
  }
};

struct alignas(16) AttendShared {
  float weights[kBundleQueries][kKeySpan];  // First the scores.
  const uint4* values[kKeySpan];            // The first vector of the block's part of each.
};

// One block's work on one span. Every score and every output is one chain of fma, so threads run
// across keys for the first and across dimensions for the second.
template <DType kType>
class SpanAttention {
 public:
  __device__ SpanAttention(const AttentionArgs& a, const QueryBundle& bundle, int span)
      : a_(a),
        bundle_(bundle),
        first_(span * kKeySpan),
        seen_(Clip(a.KeysOf(bundle))),
        value_vectors_(CeilDiv(min(a.cache.value_dim - PartStart(a), +kPartDims), +kPerVector)) {}

  __device__ static float* Queries() { return SharedBeyond<AttendShared>(); }

  // The positions of the span that a query sees, counted from its start. Maybe none.
  __device__ KeyRange KeysOf(int query) const {
    return query < bundle_.queries ? Clip(a_.KeysOf(bundle_, query)) : KeyRange{0, 0};
  }

  __device__ void Score() const {
    constexpr int kBatch = 32 / kPerVector;  // Vectors whose loads are in flight together.
    const int key = Thread().x;
    if (key < seen_.begin || key >= seen_.end) return;
    const int vectors = a_.cache.vectors;
    const uint4* const keys = FindEntry(key);
    float sums[kBundleQueries] = {};
    for (int first = 0; first < vectors; first += kBatch) {
      std::uint32_t words[kBatch][4] = {};
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < vectors) LoadWords(keys + (first + i) * kTilePositions, words[i]);
      }
#pragma unroll
      for (int i = 0; i < kBatch; ++i) {
        if (first + i < vectors) AddVector(words[i], (first + i) * kPerVector, sums);
      }
    }
#pragma unroll
    for (int query = 0; query < kBundleQueries; ++query) {
      Shared<AttendShared>().weights[query][key] = sums[query] * a_.scale;
    }
  }

  // Turns one query's scores into weights, with a whole warp.
  __device__ void Weigh(int query, KeyRange keys, Softmax& out) const {
    float* const weights = Shared<AttendShared>().weights[query];
    const int lane = Thread().x % kWarp;
    float max = -math::kInfinity;
    for (int key = keys.begin + lane; key < keys.end; key += kWarp) max = fmaxf(max, weights[key]);
#pragma unroll
    for (int half = kWarp / 2; half > 0; half /= 2) {
      max = fmaxf(max, __shfl_xor_sync(kWholeWarp, max, half));
    }
    for (int key = keys.begin + lane; key < keys.end; key += kWarp) {
      weights[key] = math::Exp(weights[key] - max);
    }
    __syncwarp();
    float sum = 0;
    for (int key = lane % kLanes; key < keys.end; key += kLanes) {
      if (key >= keys.begin) sum += weights[key];
    }
    out.max = max;
    out.sum = FoldLanes(sum);
  }

  // The block widens a tile into shared memory, while the loads of the next are in flight.
  __device__ void AddValues(const KeyRange (&keys)[kWarpQueries],
                            Softmax (&out)[kWarpQueries]) const {
    std::uint32_t words[kTileLoads][4];
    const int first = seen_.begin / kTilePositions * kTilePositions;
    LoadValues(first, words);
    for (int tile = first; tile < seen_.end; tile += kTilePositions) {
      if (tile > first) __syncthreads();
#pragma unroll
      for (int i = 0; i < kTileLoads; ++i) {
        const int index = i * kKeySpan + Thread().x;
        if (index >= kTilePositions * value_vectors_) continue;
        float wide[kPerVector];
        Widen(words[i], wide);
#pragma unroll
        for (int j = 0; j < kPerVector; j += 4) {
          *reinterpret_cast<float4*>(Values() + index * kPerVector + j) = {
              wide[j], wide[j + 1], wide[j + 2], wide[j + 3]};
        }
      }
      __syncthreads();
      if (tile + kTilePositions < seen_.end) LoadValues(tile + kTilePositions, words);
      AddTile(tile, keys, out);
    }
  }

 private:
  static constexpr int kPerVector = kVectorBytes / SizeOf(kType);
  static constexpr int kTileLoads = kTilePositions * kPartDims / kPerVector / kKeySpan;

  __device__ KeyRange Clip(KeyRange keys) const {
    return {max(keys.begin - first_, 0), min(keys.end - first_, +kKeySpan)};
  }

  __device__ float* Values() const { return Queries() + kBundleQueries * a_.cache.dims; }

  // Returns the first vector of a key, and notes where its value is.
  __device__ const uint4* FindEntry(int key) const {
    const CacheView& cache = a_.cache;
    const int position = a_.chosen.PositionAt(a_.sight, bundle_.first_row, first_ + key);
    const int block = __ldg(a_.tables + (bundle_.table + position / cache.block_size));
    const auto* const tile = reinterpret_cast<const uint4*>(
        cache.Tile(block, KvHeadOf(a_), position % cache.block_size));
    const int slot = position % kTilePositions;
    const int vector = PartStart(a_) / kPerVector;
    Shared<AttendShared>().values[key] =
        tile + (cache.latent() ? vector * kTilePositions + slot
                               : (kTilePositions + slot) * cache.vectors + vector);
    return tile + slot;
  }

  __device__ static void Widen(const std::uint32_t (&words)[4], float (&wide)[kPerVector]) {
#pragma unroll
    for (int i = 0; i < 4; ++i) WidenWord<kType>(words[i], wide + i * kPerVector / 4);
  }

  __device__ void AddVector(const std::uint32_t (&words)[4], int dim,
                            float (&sums)[kBundleQueries]) const {
    constexpr int kGroup = 4;  // Absent queries are skipped in groups of this size.
    float key[kPerVector];
    Widen(words, key);
#pragma unroll
    for (int first = 0; first < kBundleQueries; first += kGroup) {
      if (first >= bundle_.queries) continue;
#pragma unroll
      for (int i = 0; i < kPerVector / 4 * kGroup; ++i) {
        const int query = first + i % kGroup;
        const int at = i / kGroup * 4;
        const float4 q =
            *reinterpret_cast<const float4*>(Queries() + query * a_.cache.dims + dim + at);
        const float* const k = key + at;
        sums[query] =
            fmaf(q.w, k[3], fmaf(q.z, k[2], fmaf(q.y, k[1], fmaf(q.x, k[0], sums[query]))));
      }
    }
  }

  __device__ void LoadValues(int tile, std::uint32_t (&words)[kTileLoads][4]) const {
    const int vectors = value_vectors_;
    const int step = a_.cache.latent() ? kTilePositions : 1;
    const int begin = (seen_.begin - tile) * vectors;
    const int end = min(seen_.end - tile, +kTilePositions) * vectors;
#pragma unroll
    for (int i = 0; i < kTileLoads; ++i) {
      const int index = i * kKeySpan + Thread().x;
      words[i][0] = words[i][1] = words[i][2] = words[i][3] = 0;
      if (index < begin || index >= end) continue;
      LoadWords(Shared<AttendShared>().values[tile + index / vectors] + index % vectors * step,
                words[i]);
    }
  }

  __device__ void AddTile(int tile, const KeyRange (&keys)[kWarpQueries],
                          Softmax (&out)[kWarpQueries]) const {
    const int dims = value_vectors_ * kPerVector;
    const int warp = Thread().x / kWarp;
    if (warp >= bundle_.queries) return;
#pragma unroll
    for (int quad = 0; quad < kLaneQuads; ++quad) {
      if (Softmax::Dim(quad) >= dims) continue;
      for (int first = tile; first < min(tile + kTilePositions, seen_.end); first += 4) {
        float4 values[4];
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          values[j] = *reinterpret_cast<const float4*>(Values() + (first - tile + j) * dims +
                                                       Softmax::Dim(quad));
        }
#pragma unroll
        for (int i = 0; i < kWarpQueries; ++i) {
          if (first >= keys[i].end) continue;
          const float4 four = *reinterpret_cast<const float4*>(
              Shared<AttendShared>().weights[warp + i * kWarps] + first);
          const float weights[] = {four.x, four.y, four.z, four.w};
          float4& sum = out[i].values[quad];
#pragma unroll
          for (int j = 0; j < 4; ++j) {
            // A weight of zero would not hide a NaN.
            if (first + j < keys[i].begin || first + j >= keys[i].end) continue;
            sum = {fmaf(weights[j], values[j].x, sum.x), fmaf(weights[j], values[j].y, sum.y),
                   fmaf(weights[j], values[j].z, sum.z), fmaf(weights[j], values[j].w, sum.w)};
          }
        }
      }
    }
  }

  const AttentionArgs& a_;
  const QueryBundle& bundle_;
  int first_;  // The span's first position.
  KeyRange seen_;
  int value_vectors_;  // In the block's part.
};

template <DType kType>
__global__ void __launch_bounds__(kKeySpan, 2) Attend(const AttentionArgs* args) {
  const AttentionArgs a = *args;
  if (Block().x >= a.bundle_count) return;
  const QueryBundle bundle = a.bundles[Block().x];
  const bool shared = bundle.partials >= 0;
  const int first_span = a.KeysOf(bundle).begin / kKeySpan + Block().z;
  const int end_span = CeilDiv(a.KeysOf(bundle).end, +kKeySpan);
  if (first_span >= end_span || (!shared && Block().z > 0)) return;

  const int warp = Thread().x / kWarp;
  const int dims = a.cache.dims;
  Softmax totals[kWarpQueries];
#pragma unroll
  for (int i = 0; i < kWarpQueries; ++i) {
    const int query = warp + i * kWarps;
    if (query < bundle.queries) totals[i].StartFrom(a.sinks, HeadOf(a, bundle, query));
    if (i * kWarps >= bundle.queries) continue;
    const float* const q =
        query < bundle.queries ? Locate(a, a.q, a.cache.head_dim, bundle, query) : nullptr;
    for (int dim = Thread().x % kWarp; dim < dims; dim += kWarp) {
      SpanAttention<kType>::Queries()[query * dims + dim] =
          q != nullptr && dim < a.cache.head_dim ? q[dim] : 0;
    }
  }

  for (int span = first_span; span < end_span; span += shared ? Blocks().z : 1) {
    const SpanAttention<kType> work(a, bundle, span);
    __syncthreads();
    work.Score();
    __syncthreads();
    KeyRange keys[kWarpQueries];
    Softmax results[kWarpQueries];
#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) {
      keys[i] = work.KeysOf(warp + i * kWarps);
      if (keys[i].begin < keys[i].end) work.Weigh(warp + i * kWarps, keys[i], results[i]);
    }
    work.AddValues(keys, results);
#pragma unroll
    for (int i = 0; i < kWarpQueries; ++i) {
      if (keys[i].begin >= keys[i].end) continue;
      if (shared) {
        results[i].Save(a.part_dims(), PartialOf(a, bundle, span, warp + i * kWarps));
      } else {
        totals[i].Merge(results[i]);
      }
    }
  }

#pragma unroll
  for (int i = 0; i < kWarpQueries; ++i) {
    const int query = warp + i * kWarps;
    if (shared || query >= bundle.queries) continue;
    totals[i].Finish(a, bundle, query);
  }
}

__global__ void MergeSpans(const AttentionArgs* args) {
  const AttentionArgs a = *args;
  if (Block().x >= a.bundle_count) return;
  const QueryBundle bundle = a.bundles[Block().x];
  if (bundle.partials < 0) return;
  for (int query = Thread().y; query < bundle.queries; query += kMergeWarps) {
    const KeyRange keys = a.KeysOf(bundle, query);
    Softmax total;
    total.StartFrom(a.sinks, HeadOf(a, bundle, query));
#pragma unroll 4
    for (int span = keys.begin / kKeySpan; span < CeilDiv(keys.end, +kKeySpan); ++span) {
      Softmax result;
      result.Restore(a.part_dims(), PartialOf(a, bundle, span, query));
      total.Merge(result);
    }
    total.Finish(a, bundle, query);
  }
}

template <DType kType>
CacheKernels KernelsOf(const char* store, const char* attend) {
  return {{store, StoreKv<kType>}, {attend, Attend<kType>, sizeof(AttendShared)}};
}

}  // namespace

const CacheKernels& CacheKernelsFor(DType dtype) {
  static const CacheKernels kByType[] = {
      KernelsOf<DType::kFloat32>("StoreKv<float32>", "Attend<float32>"),
      KernelsOf<DType::kFloat16>("StoreKv<float16>", "Attend<float16>"),
      KernelsOf<DType::kBFloat16>("StoreKv<bfloat16>", "Attend<bfloat16>"),
      KernelsOf<DType::kFloat8E4M3>("StoreKv<fp8_e4m3>", "Attend<fp8_e4m3>"),
      KernelsOf<DType::kFloat8E5M2>("StoreKv<fp8_e5m2>", "Attend<fp8_e5m2>")};
  return kByType[ToIndex(dtype)];
}

const Kernel<AttentionArgs> kMergeSpans{"MergeSpans", MergeSpans};

}  // namespace lockstep::cuda
