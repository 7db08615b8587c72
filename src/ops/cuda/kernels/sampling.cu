#include "ops/cuda/kernels/sampling.h"

#include "ops/cuda/kernels/selection.cuh"

namespace lockstep::cuda {
namespace {

constexpr float kMasked = -math::kInfinity;
constexpr float kLargest = std::numeric_limits<float>::max();
constexpr float kUnitWeight = 0x1p40F;  // The best token's, in top-p's fixed point.

struct SampleShared {
  SelectionShared selection;
  float run_sums[(1 << kTokenBits) / kExpRun];
  int collected;
};

// An extreme option must not make an infinity, whose distance from another is NaN.
__device__ inline float Saturate(float z) {
  return z < -kLargest ? -kLargest : kLargest < z ? kLargest : z;
}

// Philox4x32-10 (Salmon et al., 2011) of the counter (index, position, 0, 0).
__device__ inline void Philox(int index, int position, std::uint64_t seed,
                              std::uint32_t (&words)[4]) {
  words[0] = index;
  words[1] = position;
  words[2] = words[3] = 0;
#pragma unroll
  for (std::uint32_t round = 0; round < 10; ++round) {
    const std::uint64_t first = std::uint64_t{words[0]} * 0xD2511F53;
    const std::uint64_t second = std::uint64_t{words[2]} * 0xCD9E8D57;
    words[0] = static_cast<std::uint32_t>(second >> 32) ^ words[1] ^
               (static_cast<std::uint32_t>(seed) + round * 0x9E3779B9);
    words[1] = static_cast<std::uint32_t>(second);
    words[2] = static_cast<std::uint32_t>(first >> 32) ^ words[3] ^
               (static_cast<std::uint32_t>(seed >> 32) + round * 0xBB67AE85);
    words[3] = static_cast<std::uint32_t>(first);
  }
}

// Above math::GumbelNoise(bits), with room for rounding: the noise is at most -log(u), and each
// leading zero of `bits` halves the least that u can be.
__device__ inline float NoiseBound(std::uint32_t bits) {
  return static_cast<float>(__clz(static_cast<int>(bits)) + 1) * 0.6932F + 0.01F;
}

// The steps of docs/internals/arithmetic.md for one row, by one block. Token t is thread t %
// threads's to write, but for the lists; a barrier stands wherever that changes.
class RowSampler {
 public:
  __device__ RowSampler(float* row, int count, const RowSpec& spec)
      : row_(row), count_(count), spec_(spec), shared_(Shared<SampleShared>()) {}

  __device__ RowResult Run() const {
    bool finite = true;
    ForEachToken([&](int token) { finite &= std::isfinite(row_[token]); });
    if (__syncthreads_or(!finite) != 0) return {SampleStatus::kNotFinite};

    int token = spec_.given;
    const bool drawn = token < 0 && spec_.temperature != 0;
    const bool unshifted = drawn && spec_.mode == LogprobsMode::kProcessedLogits;
    if (token < 0) {
      if (spec_.has_grammar) KeepOnly(spec_.grammar_mask);
      if (spec_.reported != nullptr && !unshifted) Report();
      Adjust();
      token = Best(row_);
      const float max = row_[token];
      if (max == kMasked) return {SampleStatus::kAllMasked};
      if (spec_.reported != nullptr && unshifted) Report();
      if (drawn) token = Draw(max);
    }
    if (spec_.reported != nullptr && unshifted) {
      ForEachToken([&](int i) {
        spec_.reported[i] =
            row_[i] == kMasked ? kMasked : Saturate(spec_.reported[i] / spec_.temperature);
      });
    }
    RowResult result{SampleStatus::kOk, token};
    if (spec_.scored) Score(spec_.reported != nullptr ? spec_.reported : row_, result);
    return result;
  }

 private:
  template <typename Body>
  __device__ void ForEachToken(const Body& body) const {
#pragma unroll 4
    for (int token = Thread().x; token < count_; token += Threads().x) body(token);
  }

  __device__ void Report() const {
    ForEachToken([&](int token) { spec_.reported[token] = row_[token]; });
  }

  __device__ void KeepOnly(DeviceList<std::uint32_t> mask) const {
    ForEachToken([&](int token) {
      if (token / 32 >= mask.size || (mask.data[token / 32] >> token % 32 & 1) == 0) {
        row_[token] = kMasked;
      }
    });
  }

  template <typename Entry, typename Body>
  __device__ static void ForEachEntry(DeviceList<Entry> list, const Body& body) {
    if (list.size == 0) return;
    __syncthreads();
    for (int i = Thread().x; i < list.size; i += Threads().x) body(list.data[i]);
    __syncthreads();
  }

  __device__ void Adjust() const {
    // Nothing moves a masked token.
    const auto change = [&](TokenId token, const auto& rule) {
      float& z = row_[ToIndex(token)];
      if (z != kMasked) z = Saturate(rule(z));
    };
    const float repetition = Saturate(spec_.repetition_penalty);
    ForEachEntry(spec_.bias, [&](TokenValue bias) {
      change(bias.token, [&](float z) { return z + bias.value; });
    });
    ForEachEntry(spec_.repeated, [&](TokenId token) {
      change(token, [&](float z) { return z > 0 ? z / repetition : z * repetition; });
    });
    ForEachEntry(spec_.penalties, [&](TokenValue penalty) {
      change(penalty.token, [&](float z) { return z - penalty.value; });
    });
    ForEachEntry(spec_.banned, [&](TokenId token) { row_[ToIndex(token)] = kMasked; });
    if (spec_.allowed.size > 0) KeepOnly(spec_.allowed);
  }

  __device__ int Best(const float* row) const {
    Key best = 0;
    ForEachToken([&](int token) {
      const Key key = KeyOf(row[token], token);
      best = key > best ? key : best;
    });
    return TokenOf(Greatest(best, shared_.selection));
  }

  __device__ Key SelectCount(const float* row, int count) const {
    return SelectBest(row, count_, count, shared_.selection, [](float, Key) { return Key{1}; });
  }

  __device__ void Truncate() const {
    Key cutoff = KeyOf(spec_.floor, 0) & ~kTokenMask;
    if (spec_.top_k > 0 && spec_.top_k < count_) {
      const Key kth = SelectCount(row_, spec_.top_k) & ~kTokenMask;  // Ties stay.
      cutoff = kth > cutoff ? kth : cutoff;
    }
    if (spec_.top_p < 1) {
      const auto weight_of = [floor = cutoff](float value, Key key) {
        return key < floor ? 0 : static_cast<Key>(math::Exp(value) * kUnitWeight);
      };
      Key total = 0;
      ForEachToken([&](int token) { total += weight_of(row_[token], KeyOf(row_[token], token)); });
      total = Total(total, shared_.selection);
      const auto share = static_cast<Key>(ceil(static_cast<double>(total) * spec_.top_p));
      const Key needed = share < 1 ? 1 : share > total ? total : share;
      const Key nucleus = SelectBest(row_, count_, needed, shared_.selection, weight_of);
      ForEachToken([&](int token) {
        const Key key = KeyOf(row_[token], token);
        if (key < nucleus || weight_of(row_[token], key) == 0) row_[token] = kMasked;
      });
    } else if (spec_.floor != kMasked || spec_.top_k > 0) {
      ForEachToken([&](int token) {
        if (KeyOf(row_[token], token) < cutoff) row_[token] = kMasked;
      });
    }
  }

  // Calls `body(token, value, bits)` for this thread's tokens that noise could lift to `least`.
  template <typename Body>
  __device__ void ForEachContender(float least, const Body& body) const {
    for (int index = Thread().x; index < RoundUp(count_, 64) / 4; index += Threads().x) {
      const int first = index / 16 * 64 + index % 16;
      float values[4];
      float most = kMasked;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        values[i] = first + 16 * i < count_ ? row_[first + 16 * i] : kMasked;
        most = fmaxf(most, values[i]);
      }
      if (most + NoiseBound(0) < least) continue;
      std::uint32_t words[4];
      Philox(index, spec_.position, spec_.seed, words);
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (values[i] + NoiseBound(words[i]) >= least) body(first + 16 * i, values[i], words[i]);
      }
    }
  }

  // Logarithms in float64 are slow, so only the token with the best bound takes them, and then
  // those whose bound reaches its score.
  __device__ int Draw(float max) const {
    constexpr float kLeastNoise = -3.25F;
    const float temperature = Saturate(spec_.temperature);
    __syncthreads();
    ForEachToken([&](int token) { row_[token] = (row_[token] - max) / temperature; });
    Truncate();
    __syncthreads();

    Key own = 0;
    ForEachContender(kLeastNoise, [&](int token, float value, std::uint32_t bits) {
      const Key key = KeyOf(value + NoiseBound(bits), token);
      own = key > own ? key : own;
    });
    int token = TokenOf(Greatest(own, shared_.selection));
    std::uint32_t words[4];
    Philox(token / 64 * 16 + token % 16, spec_.position, spec_.seed, words);
    const int word = token / 16 % 4;
    const std::uint32_t low = word % 2 == 0 ? words[0] : words[1];
    const std::uint32_t high = word % 2 == 0 ? words[2] : words[3];
    // As an integer with the same order.
    const auto score_of = [&](float value, std::uint32_t bits) {
      const auto score = std::bit_cast<Key>(value + math::GumbelNoise(bits) + 0.0);
      return score >> 63 != 0 ? ~score : score | Key{1} << 63;
    };
    Key best = Thread().x == 0 ? score_of(row_[token], word < 2 ? low : high) : 0;
    best = Greatest(best, shared_.selection);

    const auto least =
        static_cast<float>(std::bit_cast<double>(best >> 63 != 0 ? best << 1 >> 1 : ~best));
    if (own >> kTokenBits >= KeyOf(least, 0) >> kTokenBits) {
      ForEachContender(least, [&](int other, float value, std::uint32_t bits) {
        const Key score = score_of(value, bits);
        if (score < best || (score == best && other > token)) return;
        best = score;
        token = other;
      });
    }
    const bool leads = Greatest(best, shared_.selection) == best;
    return TokenOf(Greatest(leads ? kTokenMask - token : 0, shared_.selection));
  }

  __device__ void Score(const float* row, RowResult& result) const {
    if (Thread().x == 0) shared_.collected = 0;
    result.max = row[Best(row)];
    result.value = row[result.token];
    Key greater = 0;
    ForEachToken([&](int token) { greater += row[token] > result.value ? 1 : 0; });
    result.rank = 1 + static_cast<int>(Total(greater, shared_.selection));

    if (spec_.top_count > 0) {
      const Key cutoff = SelectCount(row, spec_.top_count);
      ForEachToken([&](int token) {
        if (KeyOf(row[token], token) < cutoff) return;
        spec_.top[atomicAdd(&shared_.collected, 1)] = {TokenId{token}, row[token]};
      });
    }

    if (spec_.mode == LogprobsMode::kRawLogits || spec_.mode == LogprobsMode::kProcessedLogits) {
      return;
    }
    const int runs = CeilDiv(count_, +kExpRun);
    for (int pair = Thread().x / kWarp * 2; pair < runs; pair += Threads().x / kLanes) {
      const int run = pair + Thread().x / kLanes % 2;
      const float sum = SumExp(row, count_, run, result.max);
      if (run < runs && Thread().x % kLanes == 0) shared_.run_sums[run] = sum;
    }
    __syncthreads();
    if (Thread().x > 0) return;
    double total = 0;
    for (int run = 0; run < runs; ++run) total += shared_.run_sums[run];
    result.log_sum = math::Log(total);
  }

  float* row_;
  int count_;
  const RowSpec& spec_;
  SampleShared& shared_;
};

__global__ void __launch_bounds__(kMaxSampleThreads, 1) SampleRow(const SampleArgs* args) {
  const int row = Block().x;
  if (row >= args->rows) return;
  const RowResult result = RowSampler(args->logits.Row(row), args->cols, args->specs[row]).Run();
  if (Thread().x == 0) args->results[row] = result;
}

}  // namespace

const Kernel<SampleArgs> kSample{"SampleRow", SampleRow, sizeof(SampleShared)};

}  // namespace lockstep::cuda
