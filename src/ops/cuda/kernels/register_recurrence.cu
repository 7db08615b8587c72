// The recurrences that keep S in registers: Gated DeltaNet's in the tensor cores' arithmetics, and
// the selective scan in all.

#include "ops/cuda/kernels/device.cuh"
#include "ops/cuda/kernels/recurrence.h"

namespace lockstep::cuda {
namespace {

constexpr int kStagedRows = 8;
constexpr int kStateThreads = kStateWarps * kWarp;

enum class Rule { kDelta, kScan };

// Two chunks of rows, so that one barrier a chunk is enough.
template <int kDim>
struct alignas(16) StagedRows {
  struct alignas(16) Row {
    float next_key[kDim];
    float query[kDim];
    float scalars[kBlockColumns + 2];  // The block's values, then alpha and beta.
  };
  Row rows[2][kStagedRows];
};

// Brings a run's rows to shared memory. The next chunk is on its way into registers while the block
// works on this one.
template <int kDim>
class RowPrefetcher {
 public:
  __device__ RowPrefetcher(const AdvanceArgs& a, const StateRun& run)
      : prepared_{a.prepared.Row(run.first_prepared), a.prepared.stride},
        rows_(run.rows),
        key_dim_(a.key_dim),
        query_(Block().y / (a.value_heads / a.key_heads) * a.key_dim),
        key_(query_ + a.key_heads * a.key_dim),
        has_queries_(a.out.data != nullptr) {
    const int gate = Thread().x - kBlockColumns;
    const int column = min(Block().z * kBlockColumns + Thread().x, a.value_dim - 1);
    scalar_ = gate < 0 ? 2 * a.key_heads * a.key_dim + Block().y * a.value_dim + column
                       : a.channels() + gate * a.value_heads + Block().y;
    Fetch(0);
  }

  __device__ const float* first_key() const { return prepared_.data + key_; }

  // The whole block must ask for each row, in order.
  __device__ const typename StagedRows<kDim>::Row& Get(int row) {
    auto& chunk = Shared<StagedRows<kDim>>().rows[row / kStagedRows % 2];
    if (row % kStagedRows == 0) {
#pragma unroll
      for (int i = 0; i < kStagedRows; ++i) {
        if (row + i >= rows_) break;
#pragma unroll
        for (int j = 0; j < kPerThread; ++j) {
          if (Dimension(j) >= kDim) break;
          chunk[i].next_key[Dimension(j)] = keys_[i][j];
          chunk[i].query[Dimension(j)] = queries_[i][j];
        }
        if (HasScalar()) chunk[i].scalars[Thread().x] = scalars_[i];
      }
      __syncthreads();
      Fetch(row + kStagedRows);
    }
    return chunk[row % kStagedRows];
  }

 private:
  static constexpr int kPerThread = CeilDiv(kDim, kStateThreads);
  static_assert(kBlockColumns + 2 <= kStateThreads);

  __device__ static int Dimension(int j) { return j * kStateThreads + Thread().x; }
  __device__ static bool HasScalar() { return Thread().x < kBlockColumns + 2; }

  __device__ void Fetch(int first) {
#pragma unroll
    for (int i = 0; i < kStagedRows; ++i) {
      if (first + i >= rows_) break;
      const float* const row = prepared_.Row(first + i);
      const float* const next = prepared_.Row(min(first + i + 1, rows_ - 1));
#pragma unroll
      for (int j = 0; j < kPerThread; ++j) {
        if (Dimension(j) >= key_dim_) break;
        keys_[i][j] = __ldg(next + key_ + Dimension(j));
        if (has_queries_) queries_[i][j] = __ldg(row + query_ + Dimension(j));
      }
      if (HasScalar()) scalars_[i] = __ldg(row + scalar_);
    }
  }

  View prepared_;
  int rows_;
  int key_dim_;
  // Where the head's query and key, and this thread's scalar, lie in a prepared row.
  int query_;
  int key_;
  int scalar_;
  bool has_queries_;
  float keys_[kStagedRows][kPerThread] = {};
  float queries_[kStagedRows][kPerThread] = {};
  float scalars_[kStagedRows] = {};
};

// A lane's share of kLaneColumns columns of S: of every 32 key dimensions, 4 consecutive ones. Keys
// have kDim dimensions if kExact, and otherwise at most that many.
template <Rule kRule, int kDim, bool kExact>
class StateShare {
 public:
  __device__ StateShare(const AdvanceArgs& a, const StateRun& run)
      : a_(a),
        rows_(a, run),
        first_(Thread().x % kWarp / kColumnGroups * 4),
        in_block_((Thread().x / kWarp * kColumnGroups + Thread().x % kColumnGroups) * kLaneColumns),
        column_(Block().z * kBlockColumns + in_block_),
        out_(a.out.data == nullptr ? nullptr
                                   : a.out.Row(run.first_row) + Block().y * a.value_dim + column_) {
    Read(rows_.first_key(), key_);
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
      if (run.from >= 0 && column_ + c < a.value_dim) Read(Column(run.from, c), state_[c]);
    }
    if constexpr (kRule == Rule::kDelta) {
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) recalled_[c] = Dot(key_, state_[c]);
    } else {
      skip_ = a.skip[Block().y];
    }
  }

  __device__ void Save(int slot) const {
#pragma unroll
    for (int c = 0; c < kLaneColumns; ++c) {
      if (column_ + c < a_.value_dim) Write(state_[c], Column(slot, c));
    }
  }

  // Takes S on to what it is after `end` rows. One pass decays and updates it, and reads it with
  // the row's query and the next row's key.
  __device__ void AdvanceTo(int end) {
    for (; done_ < end; ++done_) {
      const auto& row = rows_.Get(done_);
      const float alpha = row.scalars[kBlockColumns];
      const float beta = row.scalars[kBlockColumns + 1];
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        const float value = row.scalars[in_block_ + c];
        const float delta =
            beta * (kRule == Rule::kDelta ? fmaf(-alpha, recalled_[c], value) : value);
        ForEach([&](int i) { state_[c][i] = fmaf(alpha, state_[c][i], key_[i] * delta); });
      }
      float query[kShare] = {};
      float results[kLaneColumns];
      Read(row.next_key, key_);
      Read(row.query, query);
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        if constexpr (kRule == Rule::kDelta) recalled_[c] = Dot(key_, state_[c]);
        results[c] = Dot(query, state_[c]);
        if constexpr (kRule == Rule::kScan)
          results[c] = fmaf(skip_, row.scalars[in_block_ + c], results[c]);
      }
      if (out_ == nullptr || first_ != 0) continue;
#pragma unroll
      for (int c = 0; c < kLaneColumns; ++c) {
        if (column_ + c < a_.value_dim) out_[done_ * a_.out.stride + c] = results[c];
      }
    }
  }

 private:
  static constexpr int kShare = kDim / kColumnLanes;
  using Share = float[kShare];

  __device__ int Dimension(int i) const { return i / 4 * (4 * kColumnLanes) + first_ + i % 4; }

  __device__ float* Column(int slot, int c) const {
    return a_.State(slot, Block().y) + (column_ + c) * a_.key_dim;
  }

  template <typename Body>
  __device__ void ForEach(const Body& body) const {
#pragma unroll
    for (int i = 0; i < kShare; ++i) {
      if (!kExact && Dimension(i) >= a_.key_dim) break;
      body(i);
    }
  }

  __device__ void Read(const float* from, Share& share) const {
    if constexpr (kExact) {
#pragma unroll
      for (int i = 0; i < kShare; i += 4) {
        const float4 quad = *reinterpret_cast<const float4*>(from + Dimension(i));
        share[i] = quad.x;
        share[i + 1] = quad.y;
        share[i + 2] = quad.z;
        share[i + 3] = quad.w;
      }
    } else {
      ForEach([&](int i) { share[i] = from[Dimension(i)]; });
    }
  }

  __device__ void Write(const Share& share, float* to) const {
    if constexpr (kExact) {
#pragma unroll
      for (int i = 0; i < kShare; i += 4) {
        *reinterpret_cast<float4*>(to + Dimension(i)) = {share[i], share[i + 1], share[i + 2],
                                                         share[i + 3]};
      }
    } else {
      ForEach([&](int i) { to[Dimension(i)] = share[i]; });
    }
  }

  // Addition commutes, so all lanes of a column get the same bits.
  __device__ float Dot(const Share& x, const Share& column) const {
    float sum = 0;
    ForEach([&](int i) { sum = fmaf(x[i], column[i], sum); });
#pragma unroll
    for (int half = kWarp / 2; half >= kColumnGroups; half /= 2) {
      sum += __shfl_xor_sync(kWholeWarp, sum, half);
    }
    return sum;
  }

  const AdvanceArgs& a_;
  RowPrefetcher<kDim> rows_;
  int first_;     // The lane's first key dimension.
  int in_block_;  // Its first column, among the block's.
  int column_;    // The same among the head's.
  float* out_;
  int done_ = 0;  // Rows.
  Share state_[kLaneColumns] = {};
  Share key_ = {};                     // The next row's.
  float recalled_[kLaneColumns] = {};  // S^T key_, for the delta rule.
  float skip_ = 0;
};

template <Rule kRule, int kDim, bool kExact>
__global__ void __launch_bounds__(kStateThreads, kExact ? 3 : 1)
    AdvanceInRegisters(const AdvanceArgs* args) {
  const AdvanceArgs a = *args;
  if (Block().x >= a.run_count) return;
  const StateRun run = a.runs[Block().x];
  StateShare<kRule, kDim, kExact> share(a, run);
  for (int i = 0; i < a.Stops(run); ++i) {
    const Snapshot stop = a.Stop(run, i);
    share.AdvanceTo(stop.rows);
    if (i <= run.snapshots) share.Save(stop.slot);
  }
}

constexpr int kMaxKeyDim = DeltaNetShape::kMaxHeadDim;
static_assert(ScanShape::kMaxDim <= kMaxKeyDim);

}  // namespace

const Kernel<AdvanceArgs> kAdvanceCommonKeys{"AdvanceCommonKeys",
                                             AdvanceInRegisters<Rule::kDelta, kCommonKeyDim, true>,
                                             sizeof(StagedRows<kCommonKeyDim>)};
const Kernel<AdvanceArgs> kAdvanceAnyKeys{"AdvanceAnyKeys",
                                          AdvanceInRegisters<Rule::kDelta, kMaxKeyDim, false>,
                                          sizeof(StagedRows<kMaxKeyDim>)};
const Kernel<AdvanceArgs> kScanCommonStates{"ScanCommonStates",
                                            AdvanceInRegisters<Rule::kScan, kCommonKeyDim, true>,
                                            sizeof(StagedRows<kCommonKeyDim>)};
const Kernel<AdvanceArgs> kScanAnyStates{"ScanAnyStates",
                                         AdvanceInRegisters<Rule::kScan, kMaxKeyDim, false>,
                                         sizeof(StagedRows<kMaxKeyDim>)};

}  // namespace lockstep::cuda
