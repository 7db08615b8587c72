// The operations that keep a state for each sequence. Only S depends on the row before, so all else
// is computed for every row at once.

#include "ops/cuda/kernels/recurrence.h"

#include "ops/cuda/kernels/device.cuh"
#include "ops/state_decay.h"

namespace lockstep::cuda {
namespace {

// A channel before the convolution. Rows before the run's first are negative.
__device__ inline float InputAt(const Convolution& conv, const StateRun& run, int row,
                                int channel) {
  if (row >= 0) return conv.x.Row(run.first_row + row)[channel];
  if (run.from < 0) return 0;
  return conv.history.Row(run.from)[(conv.shape.past_rows() + row) * conv.shape.channels + channel];
}

__device__ inline float ConvolvedAt(const Convolution& conv, const StateRun& run, int row,
                                    int channel) {
  const CausalConvShape& shape = conv.shape;
  float sum = conv.bias != nullptr ? conv.bias[channel] : 0;
  for (int tap = 0; tap < shape.width; ++tap) {
    sum = fmaf(conv.taps[tap * shape.channels + channel],
               InputAt(conv, run, row - shape.past_rows() + tap * shape.dilation, channel), sum);
  }
  return conv.silu ? sum / (1 + math::Exp(-sum)) : sum;
}

__global__ void ConvolveRuns(const ConvArgs* args) {
  const ConvArgs a = *args;
  const int channel = Block().y * Threads().x + Thread().x;
  if (Block().x >= a.rows || channel >= a.conv.shape.channels) return;
  const StateRun run = a.runs[a.run_of_row[Block().x]];
  const int row = Block().x - run.first_prepared;
  a.out.Row(run.first_row + row)[channel] = ConvolvedAt(a.conv, run, row, channel);
}

__global__ void PrepareScan(const ScanArgs* args) {
  const ScanArgs a = *args;
  const int column = Block().y * Threads().x + Thread().x;
  const int head = column - a.channels();  // If this thread computes a step.
  if (Block().x >= a.rows || head >= a.value_heads) return;
  const StateRun run = a.runs[a.run_of_row[Block().x]];
  const int row = run.first_row + Block().x - run.first_prepared;
  const int keys = a.key_heads * a.key_dim;
  float* const prepared = a.prepared.Row(Block().x) + column;
  if (column < keys) {
    *prepared = a.c.Row(row)[column];
  } else if (column < 2 * keys) {
    *prepared = a.b.Row(row)[column - keys];
  } else if (head < 0) {
    *prepared = a.x.Row(row)[column - 2 * keys];
  } else {
    const StateDecay::Row decay =
        StateDecay(a.a_log[head], a.dt_bias[head], a.limits).At(a.dt.Row(row)[head]);
    prepared[0] = decay.alpha;
    prepared[a.value_heads] = decay.step;
  }
}

struct PrepareShared {
  float values[kPrepareWarps][DeltaNetShape::kMaxHeadDim];
};

__global__ void PrepareDelta(const DeltaArgs* args) {
  const DeltaArgs a = *args;
  const int part = Block().y * kPrepareWarps + Thread().y;
  const int head = part - 2 * a.key_heads;  // If this is a value.
  const bool is_query = part < a.key_heads;
  if (Block().x >= a.rows || head >= a.value_heads || (is_query && a.out.data == nullptr)) return;
  const StateRun run = a.runs[a.run_of_row[Block().x]];
  const int row = Block().x - run.first_prepared;
  const int lane = Thread().x;
  const int count = head < 0 ? a.key_dim : a.value_dim;
  const int first = head < 0 ? part * count : 2 * a.key_heads * a.key_dim + head * count;
  float* const prepared = a.prepared.Row(Block().x);
  float* const values = Shared<PrepareShared>().values[Thread().y];

  for (int i = lane; i < count; i += kWarp) {
    (head < 0 ? values : prepared + first)[i] = ConvolvedAt(a.conv, run, row, first + i);
  }

  if (head < 0) {
    __syncwarp();
    float squares = 0;
    for (int i = lane % kLanes; i < count; i += kLanes)
      squares = fmaf(values[i], values[i], squares);
    const float length = is_query ? 1 / sqrtf(static_cast<float>(count)) : 1;
    const float factor = length / sqrtf(FoldLanes(squares) + 1e-6F);
    for (int i = lane; i < count; i += kWarp) prepared[first + i] = values[i] * factor;
  } else if (lane == 0) {
    const StateDecay decay(a.a_log[head], a.dt_bias[head]);
    prepared[a.channels() + head] = decay.At(a.a.Row(run.first_row + row)[head]).alpha;
    prepared[a.channels() + a.value_heads + head] =
        math::Sigmoid(a.b.Row(run.first_row + row)[head]);
  }
}

struct alignas(16) AdvanceShared {
  float values[kDeltaChunk][kWarp];
  float alphas[kDeltaChunk];
  float betas[kDeltaChunk];
};

// The columns of S never meet, so a lane takes one through all of a run's rows. It stays in shared
// memory, as [4 rows, lane], until a slot is to get it.
class StateColumn {
 public:
  __device__ StateColumn(const AdvanceArgs& a, const StateRun& run)
      : a_(a),
        run_(run),
        column_(Block().z * kWarp + Thread().x),
        quads_(a.key_quads()),
        state_(reinterpret_cast<float4*>(SharedBeyond<AdvanceShared>()) + Thread().x),
        keys_(state_ - Thread().x + quads_ * kWarp),
        queries_(keys_ + (kDeltaChunk + 1) * quads_) {}

  __device__ void Load() const {
    const bool stored = run_.from >= 0 && column_ < a_.value_dim;
    const float* const from = stored ? a_.State(run_.from, Block().y) + column_ : nullptr;
    const auto at = [&](int i) { return stored && i < a_.key_dim ? from[i * a_.value_dim] : 0; };
#pragma unroll 4
    for (int i = 0; i < quads_; ++i) {
      state_[i * kWarp] = {at(4 * i), at(4 * i + 1), at(4 * i + 2), at(4 * i + 3)};
    }
  }

  __device__ void Save(int slot) const {
    if (column_ >= a_.value_dim) return;
    float* const to = a_.State(slot, Block().y) + column_;
    for (int i = 0; i < quads_; ++i) {
      const float4 quad = state_[i * kWarp];
      const float values[] = {quad.x, quad.y, quad.z, quad.w};
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        if (4 * i + j < a_.key_dim) to[(4 * i + j) * a_.value_dim] = values[j];
      }
    }
  }

  // Takes S on to what it is after `end` rows.
  __device__ void AdvanceTo(int end) {
    for (; done_ < end; ++done_) {
      if (done_ % kDeltaChunk == 0) Fetch();
      if (done_ == 0) {
        for (int i = 0; i < quads_; ++i) recalled_ = Dot(i, keys_[i], state_[i * kWarp], recalled_);
      }
      AddRow(done_ % kDeltaChunk);
    }
  }

 private:
  // Continues a chain of fma through quad i, short of any padding.
  __device__ float Dot(int i, float4 x, float4 y, float sum) const {
    const int left = a_.key_dim - 4 * i;
    sum = fmaf(x.x, y.x, sum);
    if (left > 1) sum = fmaf(x.y, y.y, sum);
    if (left > 2) sum = fmaf(x.z, y.z, sum);
    return left > 3 ? fmaf(x.w, y.w, sum) : sum;
  }

  // The next chunk of rows, and the key of the row after it.
  __device__ void Fetch() const {
    auto& shared = Shared<AdvanceShared>();
    const int head = Block().y;
    const int query = head / (a_.value_heads / a_.key_heads) * a_.key_dim;
    const int keys = a_.key_heads * a_.key_dim;
    __syncwarp();
#pragma unroll
    for (int index = 0; index <= kDeltaChunk; ++index) {
      const int row = min(done_ + index, run_.rows - 1);
      const float* const prepared = a_.prepared.Row(run_.first_prepared + row);
      for (int i = Thread().x; i < 4 * quads_; i += kWarp) {
        const bool real = i < a_.key_dim;
        reinterpret_cast<float*>(keys_ + index * quads_)[i] =
            real ? __ldg(prepared + keys + query + i) : 0;
        if (index == kDeltaChunk) continue;
        reinterpret_cast<float*>(queries_ + index * quads_)[i] =
            real && a_.out.data != nullptr ? __ldg(prepared + query + i) : 0;
      }
      if (index == kDeltaChunk) continue;
      shared.values[index][Thread().x] =
          column_ < a_.value_dim ? __ldg(prepared + 2 * keys + head * a_.value_dim + column_) : 0;
      if (Thread().x > 0) continue;
      shared.alphas[index] = __ldg(prepared + a_.channels() + head);
      shared.betas[index] = __ldg(prepared + a_.channels() + a_.value_heads + head);
    }
    __syncwarp();
  }

  // One pass decays and updates S, and reads it with the row's query and the next row's key.
  __device__ void AddRow(int index) {
    const auto& shared = Shared<AdvanceShared>();
    const float alpha = shared.alphas[index];
    const float delta =
        shared.betas[index] * fmaf(-alpha, recalled_, shared.values[index][Thread().x]);
    const auto update = [&](float state, float key) { return fmaf(alpha, state, key * delta); };
    float out = 0;
    recalled_ = 0;
#pragma unroll 4
    for (int i = 0; i < quads_; ++i) {
      const float4 key = keys_[index * quads_ + i];
      const float4 old = state_[i * kWarp];
      const float4 state{update(old.x, key.x), update(old.y, key.y), update(old.z, key.z),
                         update(old.w, key.w)};
      recalled_ = Dot(i, keys_[(index + 1) * quads_ + i], state, recalled_);
      out = Dot(i, queries_[index * quads_ + i], state, out);
      state_[i * kWarp] = state;
    }
    if (a_.out.data != nullptr && column_ < a_.value_dim) {
      a_.out.Row(run_.first_row + done_)[Block().y * a_.value_dim + column_] = out;
    }
  }

  const AdvanceArgs& a_;
  const StateRun& run_;
  int column_;
  int quads_;
  float4* state_;
  float4* keys_;
  float4* queries_;
  int done_ = 0;        // Rows.
  float recalled_ = 0;  // S^T k, for the next row's key.
};

__global__ void AdvanceDelta(const AdvanceArgs* args) {
  const AdvanceArgs a = *args;
  if (Block().x >= a.run_count) return;
  const StateRun run = a.runs[Block().x];
  StateColumn column(a, run);
  column.Load();
  for (int i = 0; i < a.Stops(run); ++i) {
    const Snapshot stop = a.Stop(run, i);
    column.AdvanceTo(stop.rows);
    if (i <= run.snapshots) column.Save(stop.slot);
  }
}

__global__ void SaveHistory(const ConvArgs* args) {
  const ConvArgs a = *args;
  const int channel = Block().y * Threads().x + Thread().x;
  if (Block().x >= a.run_count || channel >= a.conv.shape.channels) return;
  const StateRun run = a.runs[Block().x];
  const int past_rows = a.conv.shape.past_rows();
  // Any of the slots may be the one that the run starts from.
  float before[CausalConvShape::kMaxPastRows];
  for (int i = 0; i < past_rows; ++i) before[i] = InputAt(a.conv, run, i - past_rows, channel);
  for (int i = 0; i <= run.snapshots; ++i) {
    const Snapshot stop = a.Stop(run, i);
    for (int past = 0; past < past_rows; ++past) {
      const int row = stop.rows - past_rows + past;
      a.conv.history.Row(stop.slot)[past * a.conv.shape.channels + channel] =
          row < 0 ? before[row + past_rows] : InputAt(a.conv, run, row, channel);
    }
  }
}

}  // namespace

const Kernel<DeltaArgs> kPrepareDelta{"PrepareDelta", PrepareDelta, sizeof(PrepareShared)};
const Kernel<AdvanceArgs> kAdvanceDelta{"AdvanceDelta", AdvanceDelta, sizeof(AdvanceShared)};
const Kernel<ScanArgs> kPrepareScan{"PrepareScan", PrepareScan};
const Kernel<ConvArgs> kConvolveRuns{"ConvolveRuns", ConvolveRuns};
const Kernel<ConvArgs> kSaveHistory{"SaveHistory", SaveHistory};

}  // namespace lockstep::cuda
