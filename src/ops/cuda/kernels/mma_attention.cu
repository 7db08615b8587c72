#include "ops/cuda/kernels/mma_attention.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/float_mma.cuh"
#include "ops/cuda/kernels/key_ring.cuh"
#include "ops/cuda/kernels/tiles.cuh"
#include "ops/online_softmax.h"

namespace lockstep::cuda {
namespace {

using online_softmax::Blend;
using online_softmax::Exp2;
using online_softmax::kSegmentKeys;
using online_softmax::kTileKeys;
using online_softmax::Total;

constexpr int kWarpQueries = kTaskQueries / kHeadWarps;

__device__ Total FirstTotal(const TileArgs& a, int head) {
  return a.sinks != nullptr ? Total::OfSink(__ldg(a.sinks + head)) : Total{};
}

// Gives the bits of Scale and SigmoidGate.
struct ResultWriter {
  __device__ explicit ResultWriter(const TileArgs& a)
      : out(a.out), factors(a.factors), gate(a.gate), value_dim(a.cache.value_dim) {}

  __device__ void Write(int row, int head, int dim, float result) const {
    if (dim >= value_dim) return;
    const int col = head * value_dim + dim;
    if (factors != nullptr) result *= __ldg(factors + col);
    if (gate.data != nullptr) result /= 1 + math::Exp(-gate.Row(row)[col]);
    out.Store(row, col, result);
  }

  TypedView out;
  const float* factors;
  View gate;
  int value_dim;
};

// What a lane needs at most once for a tile. It follows the ring in shared memory, which leaves the
// registers to the sums.
struct LaneNotes {
  KeyRange any;     // The keys that any query of the warp sees. It ends at 0 if the warp has none.
  KeyRange all;     // Those that all see.
  Total totals[2];  // Of the segments before the current one.
};

// Takes 16 queries through tiles. Lane 4 g + t has the queries g and g + 8, and of each 8 keys or
// dimensions the two from 2 t on. A tile or a segment in which a query sees no key changes none of
// its bits, so it does not matter which queries share a warp.
template <DType kType, TileForm kForm>
class WarpQueries {
 public:
  using Ring = KeyRing<kType, kForm>;

  // `first` is counted within the task. The task's last query stands in for any beyond it.
  __device__ WarpQueries(const TileArgs& a, const AttentionTask& task, int column, int first)
      : a_(a), task_(task), column_(column), first_(first), scale_(a.scale) {
    const KeyRange earliest = KeysOf(0);
    const KeyRange latest = KeysOf(kWarpQueries - 1);
    Notes().any = {earliest.begin, first < task.queries ? latest.end : 0};
    Notes().all = {latest.begin, earliest.end};
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int head = HeadOf(OwnQuery(i));
      const std::int64_t row = task.first_row + RowOf(OwnQuery(i));
      Notes().totals[i] = FirstTotal(a, head);
      stored_[i] = reinterpret_cast<const uint4*>(a.queries) + threadIdx.x % 4 +
                   (row * a.cache.kv_heads * a.sight.group + head) * (KeyParts() * kWidth / 8);
    }
    if constexpr (kKeepsQueries) {
#pragma unroll
      for (int step = 0; step < kWidth / 16; step += 2) LoadQueries(0, step);
    }
  }

  __device__ __forceinline__ void AddTile(Ring& ring, int start) {
    const bool seen = start < Notes().any.end && start + kTileKeys > Notes().any.begin;
    float scores[kTileKeys / 8][4] = {};
#pragma unroll 1
    for (int part = 0; part < KeyParts(); ++part) {
      const std::byte* const keys = ring.Next();
      if (seen) AddScores(part, keys, scores);
    }
    std::uint32_t weights[kTileKeys / 16][4];
    if (seen) Weigh(start, scores, weights);
    const std::byte* const values = ring.Next();
    if (seen) AddValues(values, weights);
  }

  __device__ __forceinline__ void EndSegment(int segment) {
    if (Notes().any.end == 0) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      sums_[i] += __shfl_xor_sync(kWholeWarp, sums_[i], 1);
      sums_[i] += __shfl_xor_sync(kWholeWarp, sums_[i], 2);
      task_.split ? Save(i, segment) : Merge(i);
      maxima_[i] = -math::kInfinity;
      sums_[i] = 0;
#pragma unroll
      for (auto& fragment : weighted_) fragment[2 * i] = fragment[2 * i + 1] = 0;
    }
  }

  // Goes through the ring's memory, which must be free, so that lanes write neighbours.
  __device__ __forceinline__ void WriteResults() {
    constexpr int kStride = kWidth + 8;
    static_assert(kTaskQueries * kStride * sizeof(float) <= Ring::kBytes);
    float* const staged = &Shared<float>() + first_ * kStride;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Total total = Notes().totals[i];
#pragma unroll
      for (int n = 0; n < kWidth / 8; ++n) {
        *reinterpret_cast<float2*>(staged + OwnQuery(i) * kStride + 8 * n + OwnPair()) = {
            total.Normalize(merged_[n][2 * i]), total.Normalize(merged_[n][2 * i + 1])};
      }
    }
    __syncwarp();
    const ResultWriter writer(a_);
    const int count = min(kWarpQueries, task_.queries - first_);
    for (int query = 0; query < count; ++query) {
      const int row = task_.first_row + RowOf(query);
      const int head = HeadOf(query);
#pragma unroll
      for (int j = 0; j < kWidth; j += kWarp) {
        writer.Write(row, head, column_ % ValueParts() * kWidth + j + Thread().x,
                     staged[query * kStride + j + Thread().x]);
      }
    }
  }

 private:
  static constexpr int kWidth = Ring::kWidth;
  // Wider queries do not fit the registers, and come from the L1 cache for each tile.
  static constexpr bool kKeepsQueries = Ring::kOnePart;

  __device__ int KeyParts() const { return Ring::kOnePart ? 1 : PartsOf(a_.cache.head_dim); }
  __device__ int ValueParts() const { return Ring::kOnePart ? 1 : a_.value_parts(); }

  __device__ static LaneNotes& Notes() {
    auto* const all = reinterpret_cast<LaneNotes*>(&Shared<std::byte>() + Ring::kBytes);
    return all[threadIdx.y * kWarp + threadIdx.x];
  }

  __device__ static int OwnQuery(int i) { return static_cast<int>(threadIdx.x / 4) + 8 * i; }
  __device__ static int OwnPair() { return static_cast<int>(threadIdx.x % 4 * 2); }

  // These take a query of the warp, and count within its sequence.
  __device__ int NumberOf(int query) const {
    return task_.first_query + min(first_ + query, task_.queries - 1);
  }
  __device__ int RowOf(int query) const { return NumberOf(query) / a_.sight.group; }
  __device__ int HeadOf(int query) const {
    return column_ / ValueParts() * a_.sight.group + NumberOf(query) % a_.sight.group;
  }
  __device__ KeyRange KeysOf(int query) const {
    return a_.sight.KeysOf(task_.start, task_.rows, RowOf(query));
  }

  // Loads the factors of `step` and the next.
  __device__ __forceinline__ void LoadQueries(int part, int step) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const uint4 pairs = __ldg(stored_[i] + part * (kWidth / 8) + 2 * step);
      queries_[step][i] = pairs.x;
      queries_[step][2 + i] = pairs.y;
      queries_[step + 1][i] = pairs.z;
      queries_[step + 1][2 + i] = pairs.w;
    }
  }

  __device__ __forceinline__ void AddScores(int part, const std::byte* keys,
                                            float (&scores)[kTileKeys / 8][4]) {
    const unsigned lane = threadIdx.x;
    keys += (lane % 8 + lane / 16 * 8) * Ring::kRowBytes + lane / 8 % 2 * kVectorBytes;
#pragma unroll
    for (int step = 0; step < kWidth / 16; ++step) {
      if (!kKeepsQueries && step % 2 == 0) LoadQueries(part, step);
#pragma unroll
      for (int n = 0; n < kTileKeys / 8; n += 2) {
        std::uint32_t b[4];
        ptx::LoadMatrices<4>(keys + 8 * n * Ring::kRowBytes + 2 * step * kVectorBytes, b);
        ptx::MultiplyInWarp<kType>(queries_[step], {b[0], b[1]}, scores[n]);
        ptx::MultiplyInWarp<kType>(queries_[step], {b[2], b[3]}, scores[n + 1]);
      }
    }
  }

  // Selects, since a masked score may be a NaN.
  __device__ __forceinline__ void Mask(int start, float (&scores)[kTileKeys / 8][4]) const {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const KeyRange keys = KeysOf(OwnQuery(i));
      const unsigned offset = start + OwnPair() - keys.begin;
      const unsigned count = keys.end - keys.begin;
#pragma unroll
      for (int j = 0; j < kTileKeys / 4; ++j) {
        if (offset + j / 2 * 8 + j % 2 >= count) scores[j / 2][2 * i + j % 2] = -math::kInfinity;
      }
    }
  }

  // The results of one multiplication lie in the lanes that need them as factors of the next.
  __device__ __forceinline__ void Weigh(int start, float (&scores)[kTileKeys / 8][4],
                                        std::uint32_t (&weights)[kTileKeys / 16][4]) {
#pragma unroll
    for (int j = 0; j < kTileKeys / 2; ++j) scores[j / 4][j % 4] *= scale_;
    if (start < Notes().all.begin || start + kTileKeys > Notes().all.end) Mask(start, scores);
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float maximum = maxima_[i];
#pragma unroll
      for (const auto& fragment : scores) {
        maximum = fmaxf(maximum, fmaxf(fragment[2 * i], fragment[2 * i + 1]));
      }
      maximum = fmaxf(maximum, __shfl_xor_sync(kWholeWarp, maximum, 1));
      maximum = fmaxf(maximum, __shfl_xor_sync(kWholeWarp, maximum, 2));
      const float shift = online_softmax::ShiftFor(maximum);
      const float decay = Exp2(maxima_[i] - shift);
      maxima_[i] = maximum;
      sums_[i] *= decay;
#pragma unroll
      for (auto& fragment : weighted_) {
        fragment[2 * i] *= decay;
        fragment[2 * i + 1] *= decay;
      }
#pragma unroll
      for (int n = 0; n < kTileKeys / 8; ++n) {
        const float low = Exp2(scores[n][2 * i] - shift);
        const float high = Exp2(scores[n][2 * i + 1] - shift);
        sums_[i] = sums_[i] + low + high;
        weights[n / 2][n % 2 * 2 + i] = ptx::NarrowPair<kType>(low, high);
      }
    }
  }

  __device__ __forceinline__ void AddValues(const std::byte* values,
                                            const std::uint32_t (&weights)[kTileKeys / 16][4]) {
    values += threadIdx.x % 16 * Ring::kRowBytes + threadIdx.x / 16 * kVectorBytes;
#pragma unroll
    for (int step = 0; step < kTileKeys / 16; ++step) {
#pragma unroll
      for (int n = 0; n < kWidth / 8; n += 2) {
        std::uint32_t b[4];
        ptx::LoadMatrices<4, true>(values + 16 * step * Ring::kRowBytes + n * kVectorBytes, b);
        ptx::MultiplyInWarp<kType>(weights[step], {b[0], b[1]}, weighted_[n]);
        ptx::MultiplyInWarp<kType>(weights[step], {b[2], b[3]}, weighted_[n + 1]);
      }
    }
  }

  __device__ __forceinline__ void Merge(int i) {
    const Blend blend = Notes().totals[i].Merge(maxima_[i], sums_[i]);
#pragma unroll
    for (int j = 0; j < kWidth / 4; ++j) {
      float& total = merged_[j / 2][2 * i + j % 2];
      total = blend(total, weighted_[j / 2][2 * i + j % 2]);
    }
  }

  __device__ __forceinline__ void Save(int i, int segment) const {
    if (first_ + OwnQuery(i) >= task_.queries) return;
    float* const record = a_.Record(
        task_.records + segment * task_.rows * a_.sight.group + NumberOf(OwnQuery(i)), column_);
#pragma unroll
    for (int n = 0; n < kWidth / 8; ++n) {
      *reinterpret_cast<float2*>(record + 8 * n + OwnPair()) = {weighted_[n][2 * i],
                                                                weighted_[n][2 * i + 1]};
    }
    if (OwnPair() == 0) *reinterpret_cast<float2*>(record + kWidth) = {maxima_[i], sums_[i]};
  }

  const TileArgs& a_;
  const AttentionTask& task_;
  int column_;
  int first_;
  float scale_;
  const uint4* stored_[2];
  std::uint32_t queries_[kWidth / 16][4];

  // These belong to the current segment.
  float maxima_[2] = {-math::kInfinity, -math::kInfinity};
  float sums_[2] = {};
  float weighted_[kWidth / 8][4] = {};

  // This belongs to the segments before it.
  float merged_[kWidth / 8][4] = {};
};

template <DType kType, TileForm kForm>
__global__ void __launch_bounds__(kHeadWarps* kWarp, 2) AttendTiles(const TileArgs* args) {
  const TileArgs& a = *args;
  const int index = Block().x / a.columns();
  const int column = Block().x % a.columns();
  if (index >= a.task_count) return;
  const AttentionTask& task = a.tasks[index];
  const int parts = KeyRing<kType, kForm>::kOnePart ? 1 : a.value_parts();
  KeyRing<kType, kForm> ring(a, task, column / parts, column % parts);
  // In decoding only one warp has queries. Blocks choose different ones, and so different cores.
  const int first = (Thread().y + index + column) % kHeadWarps * kWarpQueries;
  WarpQueries<kType, kForm> queries(a, task, column, first);

  const KeyRange keys = task.keys;
  for (int start = keys.begin / kTileKeys * kTileKeys; start < keys.end; start += kTileKeys) {
    queries.AddTile(ring, start);
    if (start + kTileKeys >= keys.end || (start + kTileKeys) % kSegmentKeys == 0) {
      queries.EndSegment(start / kSegmentKeys);
    }
  }
  if (task.split) return;
  __syncthreads();
  queries.WriteResults();
}

__global__ void MergeSegments(const TileArgs* args) {
  const TileArgs& a = *args;
  const int head = Block().y * kHeadWarps + Thread().y;
  const int group = a.sight.group;
  const int width = PartWidth(a.cache.head_dim);
  const int dim = 4 * Thread().x;
  if (Block().x >= a.split_row_count || head >= a.cache.kv_heads * group || dim >= width) return;
  const SplitRow row = a.split_rows[Block().x];
  const float* record =
      a.Record(row.first_record + head % group, head / group * Blocks().z + Block().z);
  const std::ptrdiff_t stride = a.Record(row.record_stride, 0) - a.records;

  Total total = FirstTotal(a, head);
  float4 merged{};
#pragma unroll 8
  for (int segment = 0; segment < row.segments; ++segment, record += stride) {
    const float2 softmax = __ldg(reinterpret_cast<const float2*>(record + width));
    const float4 part = __ldg(reinterpret_cast<const float4*>(record + dim));
    const Blend blend = total.Merge(softmax.x, softmax.y);
    merged = {blend(merged.x, part.x), blend(merged.y, part.y), blend(merged.z, part.z),
              blend(merged.w, part.w)};
  }
  const ResultWriter writer(a);
  const float sums[] = {merged.x, merged.y, merged.z, merged.w};
#pragma unroll
  for (int j = 0; j < 4; ++j) {
    writer.Write(row.row, head, Block().z * width + dim + j, total.Normalize(sums[j]));
  }
}

template <DType kType, TileForm kForm>
constexpr Kernel<TileArgs> TileKernel(const char* name) {
  return {name, AttendTiles<kType, kForm>,
          KeyRing<kType, kForm>::kBytes + kHeadWarps * kWarp * sizeof(LaneNotes)};
}

}  // namespace

const Kernel<TileArgs>& AttendTilesFor(DType cache, int head_dim, bool chosen) {
  // In the order of TileForm.
  static const Kernel<TileArgs> kKernels[2][4] = {
      {TileKernel<DType::kFloat16, TileForm::kSmall>("AttendTiles<float16, 64>"),
       TileKernel<DType::kFloat16, TileForm::kWhole>("AttendTiles<float16, 128>"),
       TileKernel<DType::kFloat16, TileForm::kWide>("AttendTiles<float16, wide>"),
       TileKernel<DType::kFloat16, TileForm::kChosen>("AttendTiles<float16, chosen>")},
      {TileKernel<DType::kBFloat16, TileForm::kSmall>("AttendTiles<bfloat16, 64>"),
       TileKernel<DType::kBFloat16, TileForm::kWhole>("AttendTiles<bfloat16, 128>"),
       TileKernel<DType::kBFloat16, TileForm::kWide>("AttendTiles<bfloat16, wide>"),
       TileKernel<DType::kBFloat16, TileForm::kChosen>("AttendTiles<bfloat16, chosen>")}};
  TileForm form = PartsOf(head_dim) == 1 ? TileForm::kWhole : TileForm::kWide;
  if (chosen) form = TileForm::kChosen;
  if (PartWidth(head_dim) == 64) form = TileForm::kSmall;
  return kKernels[cache == DType::kBFloat16 ? 1 : 0][ToIndex(form)];
}

const Kernel<TileArgs> kMergeSegments{"MergeSegments", MergeSegments};

}  // namespace lockstep::cuda
