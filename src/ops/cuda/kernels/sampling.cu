// Chooses a row's token by the steps of docs/internals/arithmetic.md.

#include "ops/cuda/kernels/sampling.h"

#include "ops/cuda/kernels/drawing.cuh"
#include "ops/cuda/kernels/sampled_row.cuh"

namespace lockstep::cuda {
namespace {

constexpr float kLargest = std::numeric_limits<float>::max();
constexpr Key kNotFiniteKey = ~Key{0};

// An extreme option must not make an infinity, whose distance from another is NaN.
__device__ inline float Saturate(float z) {
  return z < -kLargest ? -kLargest : kLargest < z ? kLargest : z;
}

__device__ inline bool Allows(DeviceList<std::uint32_t> mask, int token) {
  return token / 32 < mask.size && (__ldg(mask.data + token / 32) >> token % 32 & 1) != 0;
}

// In top-p's fixed point.
__device__ inline Key WeightOf(float y) { return static_cast<Key>(math::Exp(y) * 0x1p40F); }

__device__ inline Key NeededWeight(Key total, float top_p) {
  const auto share = static_cast<Key>(ceil(static_cast<double>(total) * top_p));
  return share < 1 ? 1 : share > total ? total : share;
}

// A greater y, which is never above zero, has no lower band. There are 128 bands to each power of
// two from 2^-6 to 2^10, so that few tokens share the one in which a selection ends.
__device__ inline int BandOf(float y) {
  const int depth = (std::bit_cast<int>(y) >> 16 & 0x7FFF) - (127 - 6) * 128;
  return kDigits - 1 - min(max(depth, 0), kDigits - 1);
}

__device__ inline Key BestOfRow(const SampledRow& row, Key SliceResult::* member) {
  Key best = 0;
  row.ForEachSlice([&](const SliceResult& slice) { best = Greater(best, slice.*member); });
  return Greatest(best, row.shared);
}

__device__ inline SampleStatus StatusOf(Key best) {
  if (best == kNotFiniteKey) return SampleStatus::kNotFinite;
  return ValueOf(best) == kMasked ? SampleStatus::kAllMasked : SampleStatus::kOk;
}

// Replaces z by `rule(entry, z)` for the list's tokens in this slice. Nothing moves a masked token.
template <typename Entry, typename Rule>
__device__ void Apply(const SampledRow& row, DeviceList<Entry> list, const Rule& rule) {
  if (list.size == 0) return;
  __syncthreads();
#pragma unroll 4
  for (int i = Thread().x; i < list.size; i += Threads().x) {
    const Entry entry = list.data[i];
    int token = 0;
    if constexpr (std::is_same_v<Entry, TokenId>) {
      token = ToIndex(entry);
    } else {
      token = ToIndex(entry.token);
    }
    if (token < row.begin || token >= row.end) continue;
    if (const float z = row.logits[token]; z != kMasked) row.logits[token] = rule(entry, z);
  }
}

// Returns whether there were any.
__device__ inline bool ApplyLists(const SampledRow& row) {
  const RowSpec& spec = row.spec;
  if (spec.bias.size + spec.repeated.size + spec.penalties.size + spec.banned.size == 0) {
    return false;
  }
  const float repetition = Saturate(spec.repetition_penalty);
  Apply(row, spec.bias, [](TokenValue bias, float z) { return Saturate(z + bias.value); });
  Apply(row, spec.repeated,
        [&](TokenId, float z) { return Saturate(z > 0 ? z / repetition : z * repetition); });
  Apply(row, spec.penalties, [](TokenValue less, float z) { return Saturate(z - less.value); });
  Apply(row, spec.banned, [](TokenId, float) { return kMasked; });
  __syncthreads();
  return true;
}

__global__ void __launch_bounds__(kMaxSampleThreads, 2) AdjustSlices(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  if (Block().y == 0) {
    if (Thread().x == 0) row.progress.listed = 0;
    for (int i = Thread().x; spec.selects() && i < kDigits; i += Threads().x) spec.bands[i] = 0;
  }

  const bool raw = spec.reported != nullptr && spec.mode != LogprobsMode::kProcessedLogits;
  bool finite = true;
  Key best = 0;
  Key best_raw = 0;
  row.ForEachToken(row.logits, [&](int token, float z) {
    finite &= std::isfinite(z);
    if (spec.has_grammar && !Allows(spec.grammar_mask, token)) z = kMasked;
    if (raw) {
      spec.reported[token] = z;
      best_raw = Greater(best_raw, KeyOf(z, token));
    }
    if (spec.allowed.size > 0 && !Allows(spec.allowed, token)) z = kMasked;
    if (z == kMasked) row.logits[token] = z;
    best = Greater(best, KeyOf(z, token));
  });
  if (ApplyLists(row)) {
    best = 0;
    row.ForEachToken(row.logits,
                     [&](int token, float z) { best = Greater(best, KeyOf(z, token)); });
  }
  best = Greatest(finite ? best : kNotFiniteKey, row.shared);
  best_raw = raw ? Greatest(best_raw, row.shared) : best;
  if (Thread().x > 0) return;
  row.slice.best = best;
  row.slice.best_reported = best_raw;
}

__global__ void __launch_bounds__(kMaxSampleThreads, 2) WeighSlices(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  if (!spec.draws()) return;
  const Key best = BestOfRow(row, &SliceResult::best);
  if (StatusOf(best) != SampleStatus::kOk) return;

  if (spec.selects()) ClearDigits(row.shared);
  const bool unshifted = spec.reported != nullptr && spec.mode == LogprobsMode::kProcessedLogits;
  const float temperature = Saturate(spec.temperature);
  row.ForEachToken(row.logits, [&](int token, float z) {
    if (z == kMasked) return;
    if (unshifted) spec.reported[token] = Saturate(z / spec.temperature);
    // Adding zero makes every zero positive, so the greatest y is known without a search.
    const float y = (z - ValueOf(best)) / temperature + 0.0F;
    const Key weight = spec.top_p < 1 ? WeightOf(y) : 1;
    const bool dropped = y == kMasked || y < spec.floor || weight == 0;
    row.logits[token] = dropped ? kMasked : y;
    if (spec.selects() && !dropped) AddToDigit(BandOf(y), spec.top_k > 0 ? 1 : weight, row.shared);
  });
  if (!spec.selects()) return;
  __syncthreads();
  for (int band = Thread().x; band < kDigits; band += Threads().x) {
    if (const Key sum = DigitWeight(band, row.shared); sum != 0) atomicAdd(spec.bands + band, sum);
  }
}

// Drops and lists the slice's tokens, and returns the lowest band whose tokens are sure to stay.
// Top-p takes its share of what top-k keeps, so under both none is sure.
__device__ inline int Sift(const SampledRow& row) {
  const RowSpec& spec = row.spec;
  Key total = 0;
#pragma unroll 8
  for (int band = Thread().x; band < kDigits; band += Threads().x) {
    const Key sum = __ldg(spec.bands + band);
    row.shared.low[band] = static_cast<std::uint32_t>(sum);
    row.shared.high[band] = static_cast<std::uint32_t>(sum >> 32);
    total += sum;
  }
  total = Total(total, row.shared);
  FindDigit(spec.top_k > 0 ? spec.top_k : NeededWeight(total, spec.top_p), row.shared);
  const int last = row.shared.digit;
  const int sure = spec.top_k > 0 && spec.top_p < 1 ? kDigits : last + 1;
  if (Block().y == 0 && Thread().x == 0) row.progress.needed = row.shared.needed;

  row.ForEachToken(row.logits, [&](int token, float y) {
    if (y == kMasked || BandOf(y) >= sure) return;
    if (BandOf(y) < last) {
      row.logits[token] = kMasked;
    } else {
      row.List(token);
    }
  });
  __syncthreads();
  return sure;
}

__global__ void __launch_bounds__(kMaxSampleThreads, 2) DrawSlices(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  if (!spec.draws() || StatusOf(BestOfRow(row, &SliceResult::best)) != SampleStatus::kOk) return;
  const int sure = spec.selects() ? Sift(row) : 0;

  // One counter of Philox serves four tokens, 16 apart.
  const Winner own = Draw(row.shared, [&](float least, const auto& body) {
    for (int index = row.begin / 4 + Thread().x; index < RoundUp(row.end, 64) / 4;
         index += Threads().x) {
      const int first = index / 16 * 64 + index % 16;
      float values[4];
      float most = kMasked;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const float y = first + 16 * i < row.end ? row.logits[first + 16 * i] : kMasked;
        values[i] = BandOf(y) >= sure ? y : kMasked;
        most = fmaxf(most, values[i]);
      }
      if (most + NoiseBound(0) < least) continue;
      std::uint32_t words[4];
      Philox(index, spec.position, spec.seed, words);
#pragma unroll
      for (int i = 0; i < 4; ++i) body(first + 16 * i, values[i], words[i]);
    }
  });
  const Winner winner = Settle(own, row.shared);
  if (Thread().x == 0) row.slice.winner = winner;
}

// Applies top-k and top-p to the `count` listed tokens.
__device__ inline void Truncate(const SampledRow& row, int count) {
  const RowSpec& spec = row.spec;
  const auto listed = [&](const auto& body) { row.ForEachListed(row.logits, count, body); };
  const bool both = spec.top_k > 0 && spec.top_p < 1;
  Key needed = both ? spec.top_k : row.progress.needed;
  Key cutoff = 0;
  if (spec.top_k > 0 && needed < static_cast<Key>(count)) {
    cutoff = SelectCount(listed, static_cast<int>(needed), row.shared) & ~kTokenMask;  // Ties stay.
  }
  if (spec.top_p < 1) {
    const auto weight_of = [cutoff](float y, Key key) { return key < cutoff ? 0 : WeightOf(y); };
    if (both) {
      Key total = 0;
      listed([&](int token, float y) { total += weight_of(y, KeyOf(y, token)); });
      needed = NeededWeight(Total(total, row.shared), spec.top_p);
    }
    cutoff = Greater(cutoff, SelectBest(listed, needed, row.shared, weight_of));
  }
  listed([&](int token, float y) {
    if (KeyOf(y, token) < cutoff) row.logits[token] = kMasked;
  });
}

__device__ inline int DrawToken(const SampledRow& row) {
  Winner own{};
  if (row.spec.selects()) {
    const int count = row.progress.listed;
    Truncate(row, count);
    own = Draw(row.shared, [&](float least, const auto& body) {
      row.ForEachListed(row.logits, count, [&](int token, float y) {
        if (y + NoiseBound(0) < least) return;
        body(token, y, RandomBits(token, row.spec.position, row.spec.seed));
      });
    });
  }
  row.ForEachSlice([&](const SliceResult& slice) { own = Better(own, slice.winner); });
  return Settle(own, row.shared).token;
}

__global__ void __launch_bounds__(kMaxSampleThreads, 2) ChooseToken(const SampleArgs* args) {
  if (Block().x >= args->rows) return;
  const SampledRow row(*args);
  const RowSpec& spec = row.spec;
  const Key best = BestOfRow(row, &SliceResult::best);
  RowResult result{StatusOf(best)};
  if (result.status == SampleStatus::kOk) {
    result.token = spec.draws() ? DrawToken(row) : spec.given >= 0 ? spec.given : TokenOf(best);
    if (spec.scored) {
      const int greatest = TokenOf(BestOfRow(row, &SliceResult::best_reported));
      const bool shifted = spec.draws() && spec.reported == nullptr;
      result.max = shifted ? 0 : row.reported()[greatest];
      result.value = row.reported()[result.token];
    }
  }
  if (Thread().x > 0) return;
  row.result = result;
  row.progress.listed = 0;  // The scores make a list of their own.
}

}  // namespace

const Kernel<SampleArgs> kAdjustSlices{"AdjustSlices", AdjustSlices, sizeof(SelectionShared)};
const Kernel<SampleArgs> kWeighSlices{"WeighSlices", WeighSlices, sizeof(SelectionShared)};
const Kernel<SampleArgs> kDrawSlices{"DrawSlices", DrawSlices, sizeof(SelectionShared)};
const Kernel<SampleArgs> kChooseToken{"ChooseToken", ChooseToken, sizeof(SelectionShared)};

}  // namespace lockstep::cuda
