#include "ops/cpu/recurrence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>

#include "ops/math.h"
#include "ops/shapes.h"

namespace lockstep::cpu {
namespace {

constexpr int kChunkRows = 32;  // Prepared at once. Changes only the speed.
constexpr int kMaxDim = DeltaNetShape::kMaxHeadDim;
constexpr std::int64_t kLeastSharedWork = 16384;  // In floats of state, times rows.

struct Scratch {
  DeltaRow rows[kChunkRows];
  float draft_state[kMaxDim * kMaxDim];
  float history[(DeltaNetShape::kMaxConvWidth - 1) * 3 * kMaxDim];  // As the span starts.
};

struct Call {
  const DeltaKernels& kernels;
  const DeltaNetInput& input;
  const DeltaNetSpec& spec;
  Matrix states;
  std::optional<Matrix> out;
};

// One value head of one span. Its part of a slot holds S as the kernels keep it, and then the
// history: the past rows' query, key and value before the convolution.
class HeadTask {
 public:
  HeadTask(const Call& call, const StateSpan& span, int head, Scratch& scratch)
      : call_(call),
        shape_(call.spec.shape),
        span_(span),
        head_(head),
        scratch_(scratch),
        state_floats_(shape_.key_dim * RoundUp(shape_.value_dim, kLanes)),
        past_rows_(shape_.conv_width - 1),
        history_width_(2 * shape_.key_dim + shape_.value_dim),
        decay_rate_(math::Exp(double{call.spec.a_log.data.get()[head]})) {
    const int dim = shape_.key_dim;
    const int key_head = head / (shape_.value_heads / shape_.key_heads);
    const int keys = shape_.key_heads * dim;
    query_ = {key_head * dim, 0, dim};
    key_ = {keys + key_head * dim, dim, dim};
    value_ = {2 * keys + head * shape_.value_dim, 2 * dim, shape_.value_dim};
  }

  void Run() {
    float* const own = Slot(span_.slot);
    if (!span_.from) std::fill_n(own, shape_.FloatsPerHead(), 0.0F);
    state_ = span_.from ? Slot(*span_.from) : own;
    std::copy_n(state_ + state_floats_, past_rows_ * history_width_, scratch_.history);

    for (const Snapshot& snapshot : span_.snapshots) {
      AdvanceTo(snapshot.rows, own);
      SaveTo(Slot(snapshot.slot));
    }
    AdvanceTo(span_.rows - span_.drafts, own);
    SaveTo(own);
    if (call_.out) AdvanceTo(span_.rows, scratch_.draft_state);
  }

 private:
  // Where the head's query, key or value is in a row.
  struct Channels {
    int in_input;
    int in_history;
    int count;
  };

  float* Slot(int slot) const { return call_.states.Row(slot) + head_ * shape_.FloatsPerHead(); }

  // Rows before the span's first are negative.
  const float* Find(const Channels& channels, int row) const {
    if (row >= 0) return call_.input.qkv.Row(span_.first_row + row) + channels.in_input;
    return scratch_.history + (past_rows_ + row) * history_width_ + channels.in_history;
  }

  void Convolve(const Channels& channels, int row, float* out) const {
    std::array<const float*, DeltaNetShape::kMaxConvWidth> inputs;
    for (int tap = 0; tap <= past_rows_; ++tap)
      inputs[tap] = Find(channels, row - past_rows_ + tap);
    call_.kernels.convolve(inputs.data(), shape_.conv_width,
                           call_.spec.conv.data.get() + channels.in_input, shape_.channels(),
                           channels.count, out);
  }

  void Prepare(int row, DeltaRow& prepared) const {
    const int at = span_.first_row + row;
    prepared.out = call_.out ? call_.out->Row(at) + head_ * shape_.value_dim : nullptr;
    if (call_.out) {
      Convolve(query_, row, prepared.query);
      call_.kernels.normalize(prepared.query, query_.count,
                              1 / std::sqrt(static_cast<float>(query_.count)));
    }
    Convolve(key_, row, prepared.key);
    call_.kernels.normalize(prepared.key, key_.count, 1);
    Convolve(value_, row, prepared.value);

    const float step = call_.input.a.Row(at)[head_] + call_.spec.dt_bias.data.get()[head_];
    prepared.alpha = math::Exp(static_cast<float>(-decay_rate_ * math::Softplus(step)));
    prepared.beta = math::Sigmoid(call_.input.b.Row(at)[head_]);
  }

  // Takes S on to what it is after `end` rows. Only `to` is written.
  void AdvanceTo(int end, float* to) {
    while (done_ < end) {
      const int count = std::min(end - done_, kChunkRows);
      for (int i = 0; i < count; ++i) Prepare(done_ + i, scratch_.rows[i]);
      call_.kernels.advance(scratch_.rows, count, shape_.key_dim, shape_.value_dim, state_, to);
      state_ = to;
      done_ += count;
    }
  }

  void SaveTo(float* slot) const {
    if (slot != state_) std::copy_n(state_, state_floats_, slot);
    for (int past = 0; past < past_rows_; ++past) {
      for (const Channels& channels : {query_, key_, value_}) {
        std::copy_n(Find(channels, done_ - past_rows_ + past), channels.count,
                    slot + state_floats_ + past * history_width_ + channels.in_history);
      }
    }
  }

  const Call& call_;
  const DeltaNetShape& shape_;
  const StateSpan& span_;
  int head_;
  Scratch& scratch_;
  int state_floats_;
  int past_rows_;
  int history_width_;
  double decay_rate_;
  Channels query_;
  Channels key_;
  Channels value_;

  int done_ = 0;                  // Rows.
  const float* state_ = nullptr;  // S after them.
};

}  // namespace

Recurrence::Recurrence(ThreadPool& pool, const DeltaKernels& kernels)
    : pool_(pool), kernels_(kernels), scratch_(pool.size() * sizeof(Scratch)) {}

void Recurrence::Run(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                     const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) {
  const Call call{kernels_, input, spec, states, out};
  CheckDeltaNet(input, sequences, spec, states, out);
  const int heads = spec.shape.value_heads;
  std::int64_t work = 0;
  longest_first_.clear();
  for (const StateSpan& span : sequences) {
    work += std::int64_t{span.rows} * heads * spec.shape.FloatsPerHead();
    longest_first_.push_back(&span);
  }
  // The longest spans go first, so that the threads end together.
  std::ranges::sort(longest_first_, std::greater(), &StateSpan::rows);

  const int items = Count(sequences) * heads;
  const int per_task = work < kLeastSharedWork ? std::max(items, 1) : 1;
  pool_.ParallelFor(items / per_task, [&](int task, int thread) {
    Scratch& scratch = reinterpret_cast<Scratch*>(scratch_.data())[thread];
    for (int item = task * per_task; item < (task + 1) * per_task; ++item) {
      HeadTask(call, *longest_first_[item / heads], item % heads, scratch).Run();
    }
  });
}

}  // namespace lockstep::cpu
