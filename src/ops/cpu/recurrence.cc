#include "ops/cpu/recurrence.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <functional>

#include "ops/math.h"
#include "ops/shapes.h"
#include "ops/state_decay.h"

namespace lockstep::cpu {
namespace {

constexpr int kChunkRows = 32;  // Prepared at once. Changes only the speed.
constexpr int kMaxDim = DeltaNetShape::kMaxHeadDim;
constexpr std::int64_t kLeastSharedWork = 16384;  // In floats of state, times rows.

constexpr int kConvChannels = 512;  // In one task of a convolution.
static_assert(ScanShape::kMaxDim <= kMaxDim);

struct Scratch {
  DeltaRow rows[kChunkRows];
  float draft_state[kMaxDim * kMaxDim];
  float history[CausalConvShape::kMaxPastRows * kConvChannels];  // As the span starts.
};
static_assert((DeltaNetShape::kMaxConvWidth - 1) * 3 * kMaxDim <=
              sizeof(Scratch::history) / sizeof(float));

Scratch& ScratchOf(const Pages& pages, int thread) {
  return reinterpret_cast<Scratch*>(pages.data())[thread];
}

// Takes one head's S through a span. `states` is S in each slot. `advance(first, count, from, to)`
// runs up to kChunkRows rows. Drafts advance a copy in `draft_state`, or are left out if it is
// null.
template <typename Advance>
void WalkSpan(const StateSpan& span, Matrix states, float* draft_state, const Advance& advance) {
  float* const own = states.Row(span.slot);
  if (!span.from) std::fill_n(own, states.cols, 0.0F);
  const float* state = span.from ? states.Row(*span.from) : own;
  int done = 0;
  const auto advance_to = [&](int end, float* to) {
    while (done < end) {
      const int count = std::min(end - done, kChunkRows);
      advance(done, count, state, to);
      state = to;
      done += count;
    }
  };
  const auto save = [&](int rows, int slot) {
    advance_to(rows, own);
    if (states.Row(slot) != state) std::copy_n(state, states.cols, states.Row(slot));
  };
  for (const Snapshot& snapshot : span.snapshots) save(snapshot.rows, snapshot.slot);
  save(span.rows - span.drafts, span.slot);
  if (draft_state != nullptr) advance_to(span.rows, draft_state);
}

// Some channels of a convolution, along one span.
class ConvWindow {
 public:
  // `x` has those channels, and `states` their past rows in each slot, one after another. Any slot
  // that gets saved may be the one that the span starts from, so that one is copied to `history`.
  ConvWindow(const RecurrenceKernels& kernels, const ConvTaps& taps, int dilation, Matrix x,
             const StateSpan& span, Matrix states, float* history)
      : kernels_(kernels),
        taps_(taps),
        dilation_(dilation),
        past_rows_((taps.width - 1) * dilation),
        x_(x),
        span_(span),
        states_(states),
        history_(history) {
    if (span.from) {
      std::copy_n(states.Row(*span.from), states.cols, history);
    } else {
      std::fill_n(history, states.cols, 0.0F);
    }
  }

  int channels() const { return x_.cols; }

  void Convolve(int row, float* out) const {
    std::array<const float*, CausalConvShape::kMaxWidth> inputs;
    for (int tap = 0; tap < taps_.width; ++tap)
      inputs[tap] = Find(row - past_rows_ + tap * dilation_);
    kernels_.convolve(inputs.data(), taps_, x_.cols, out);
  }

  // Writes every slot that the span names.
  void Save() const {
    for (const Snapshot& snapshot : span_.snapshots) SaveAfter(snapshot.rows, snapshot.slot);
    SaveAfter(span_.rows - span_.drafts, span_.slot);
  }

 private:
  // Rows before the span's first are negative.
  const float* Find(int row) const {
    return row >= 0 ? x_.Row(span_.first_row + row) : history_ + (past_rows_ + row) * x_.cols;
  }

  void SaveAfter(int rows, int slot) const {
    for (int past = 0; past < past_rows_; ++past) {
      std::copy_n(Find(rows - past_rows_ + past), x_.cols, states_.Row(slot) + past * x_.cols);
    }
  }

  const RecurrenceKernels& kernels_;
  ConvTaps taps_;
  int dilation_;
  int past_rows_;
  Matrix x_;
  const StateSpan& span_;
  Matrix states_;
  const float* history_;
};

// Runs one value head of Gated DeltaNet. `states` is its part of each slot: S as the kernels keep
// it, and then the past queries, keys and values before the convolution.
void RunDeltaHead(const RecurrenceKernels& kernels, const DeltaNetInput& input,
                  const StateSpan& span, const DeltaNetSpec& spec, int head, Matrix states,
                  std::optional<Matrix> out, Scratch& scratch) {
  const DeltaNetShape& shape = spec.shape;
  const int dim = shape.key_dim;
  const int state_floats = dim * RoundUp(shape.value_dim, kLanes);
  const int past_rows = shape.conv_width - 1;
  const auto window = [&](int index, int first, int count) {
    const ConvTaps taps{spec.conv.data.get() + first, shape.channels(), shape.conv_width, nullptr,
                        true};
    const int earlier = index * past_rows * dim;
    return ConvWindow(kernels, taps, 1, input.qkv.Cols(first, count), span,
                      states.Cols(state_floats + earlier, past_rows * count),
                      scratch.history + earlier);
  };
  const int key_head = head / (shape.value_heads / shape.key_heads);
  const ConvWindow query = window(0, key_head * dim, dim);
  const ConvWindow key = window(1, (shape.key_heads + key_head) * dim, dim);
  const ConvWindow value =
      window(2, 2 * shape.key_heads * dim + head * shape.value_dim, shape.value_dim);
  const StateDecay decay(spec.a_log.data.get()[head], spec.dt_bias.data.get()[head]);

  const auto prepare = [&](int row, DeltaRow& prepared) {
    const auto convolve = [&](const ConvWindow& part, float* to) {
      part.Convolve(row, to);
      std::fill(to + part.channels(), to + RoundUp(part.channels(), kLanes), 0.0F);
    };
    const int at = span.first_row + row;
    prepared.out = out ? out->Row(at) + head * shape.value_dim : nullptr;
    if (out) {
      convolve(query, prepared.query);
      kernels.normalize(prepared.query, dim, 1 / std::sqrt(static_cast<float>(dim)));
    }
    convolve(key, prepared.key);
    kernels.normalize(prepared.key, dim, 1);
    convolve(value, prepared.value);

    prepared.alpha = decay.At(input.a.Row(at)[head]).alpha;
    prepared.beta = math::Sigmoid(input.b.Row(at)[head]);
  };
  WalkSpan(span, states.Cols(0, state_floats), out ? scratch.draft_state : nullptr,
           [&](int first, int count, const float* from, float* to) {
             for (int i = 0; i < count; ++i) prepare(first + i, scratch.rows[i]);
             kernels.advance(scratch.rows, count, dim, shape.value_dim, from, to);
           });
  for (const ConvWindow* part : {&query, &key, &value}) part->Save();
}

// Runs one head of a selective scan. `states` is its S in each slot.
void RunScanHead(const RecurrenceKernels& kernels, const ScanInput& input, const StateSpan& span,
                 const ScanSpec& spec, int head, Matrix states, std::optional<Matrix> out,
                 Scratch& scratch) {
  const ScanShape& shape = spec.shape;
  const int in_group = head / (shape.heads / shape.groups) * shape.state_size;
  const StateDecay decay(spec.a_log.data.get()[head], spec.dt_bias.data.get()[head], spec.limits);
  const auto prepare = [&](int at) -> ScanRow {
    const auto [step, alpha] = decay.At(input.dt.Row(at)[head]);
    return {.x = input.x.Row(at) + head * shape.head_dim,
            .b = input.b.Row(at) + in_group,
            .c = input.c.Row(at) + in_group,
            .alpha = alpha,
            .step = step,
            .skip = spec.skip.data.get()[head],
            .out = out ? out->Row(at) + head * shape.head_dim : nullptr};
  };
  WalkSpan(span, states, out ? scratch.draft_state : nullptr,
           [&](int first, int count, const float* from, float* to) {
             std::array<ScanRow, kChunkRows> rows;
             for (int i = 0; i < count; ++i) rows[i] = prepare(span.first_row + first + i);
             kernels.scan(rows.data(), count, shape.state_size, shape.head_dim, from, to);
           });
}

}  // namespace

Recurrence::Recurrence(ThreadPool& pool, const RecurrenceKernels& kernels)
    : pool_(pool), kernels_(kernels), scratch_(pool.size() * sizeof(Scratch)) {}

template <typename Body>
void Recurrence::ForEachPart(std::span<const StateSpan> sequences, int parts, int row_work,
                             const Body& body) {
  std::int64_t work = 0;
  longest_first_.clear();
  for (const StateSpan& span : sequences) {
    work += std::int64_t{span.rows} * row_work;
    longest_first_.push_back(&span);
  }
  // The longest spans go first, so that the threads end together.
  std::ranges::sort(longest_first_, std::greater(), &StateSpan::rows);

  const int items = Count(sequences) * parts;
  const int per_task = work < kLeastSharedWork ? std::max(items, 1) : 1;
  pool_.ParallelFor(items / per_task, [&](int task, int thread) {
    for (int item = task * per_task; item < (task + 1) * per_task; ++item) {
      body(*longest_first_[item / parts], item % parts, ScratchOf(scratch_, thread));
    }
  });
}

void Recurrence::DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                          const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out) {
  CheckDeltaNet(input, sequences, spec, states, out);
  const int floats = spec.shape.FloatsPerHead();
  ForEachPart(sequences, spec.shape.value_heads, states.cols,
              [&](const StateSpan& span, int head, Scratch& scratch) {
                RunDeltaHead(kernels_, input, span, spec, head, states.Cols(head * floats, floats),
                             out, scratch);
              });
}

void Recurrence::SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                               const ScanSpec& spec, Matrix states, std::optional<Matrix> out) {
  CheckScan(input, sequences, spec, states, out);
  const int floats = spec.shape.FloatsPerHead();
  ForEachPart(sequences, spec.shape.heads, states.cols,
              [&](const StateSpan& span, int head, Scratch& scratch) {
                RunScanHead(kernels_, input, span, spec, head, states.Cols(head * floats, floats),
                            out, scratch);
              });
}

void Recurrence::CausalConv(Matrix x, std::span<const StateSpan> sequences,
                            const CausalConvSpec& spec, Matrix states, std::optional<Matrix> out) {
  CheckCausalConv(x, sequences, spec, states, out);
  const CausalConvShape& shape = spec.shape;
  const auto run = [&](const StateSpan& span, int part, Scratch& scratch) {
    const int first = part * kConvChannels;
    const int count = std::min(shape.channels - first, kConvChannels);
    const ConvTaps taps{spec.taps.data.get() + first, shape.channels, shape.width,
                        spec.bias ? spec.bias->data.get() + first : nullptr, spec.silu};
    const ConvWindow window(kernels_, taps, shape.dilation, x.Cols(first, count), span,
                            states.Cols(first * shape.past_rows(), count * shape.past_rows()),
                            scratch.history);
    for (int row = 0; out && row < span.rows; ++row) {
      window.Convolve(row, out->Row(span.first_row + row) + first);
    }
    window.Save();
  };
  ForEachPart(sequences, CeilDiv(shape.channels, kConvChannels), spec.taps.size, run);
}

}  // namespace lockstep::cpu
