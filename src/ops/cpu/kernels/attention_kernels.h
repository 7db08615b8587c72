#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cpu/kernels/floats.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/dtype.h"
#include "ops/math.h"

namespace lockstep::cpu {

// The recipes of AttentionKernels. Lanes run across outputs: key positions for the scores, and
// dimensions for the weighted values. So each output is one chain of fused multiply-adds, however
// many of them are held in registers at once.
template <typename Unit>
class AttentionRecipes {
  using V = Floats<Unit>;

 public:
  static void Attend(const KeySpan& span, const HeadVector* queries, const KeyRange* ranges,
                     int count, HeadVector* out) {
    EntryFetcher entries(span);
    // Groups of even size: a small last one would wait for its own results.
    for (int groups = (count + kGroup - 1) / kGroup, first = 0; groups > 0; --groups) {
      const int size = (count - first) / groups;
      // The first group does the fetching of tiles for all. Each has a share of any entries.
      entries.Allow(span.upcoming_count * (first + size) / count);
      const Group group{
          span, ranges + first, size, out + first, first == 0 && span.panels == nullptr, &entries};
      HeadVector weights[kGroup];
      MultipliersFor(span.dtype, size).score(group, queries + first, weights);
      Softmax(group, weights);
      WeighValues(group, weights);
      first += size;
    }
  }

  LOCKSTEP_KERNEL void Merge(const HeadVector& span, int head_dim, HeadVector& total) {
    const float max = span.max > total.max ? span.max : total.max;
    const V old_share = ExpOfOne(total.max - max);
    const V new_share = ExpOfOne(span.max - max);
    for (int at = 0; at < head_dim; at += kLanes) {
      Fma(V::Load(total.values + at), old_share, V::Load(span.values + at) * new_share)
          .Store(total.values + at);
    }
    Fma(V::Splat(total.sum), old_share, V::Splat(span.sum) * new_share).Store(&total.sum, 1);
    total.max = max;
  }

  LOCKSTEP_KERNEL void Finish(const HeadVector& total, int head_dim, float* out) {
    V::ForEach(head_dim, [&](int at, int lanes) {
      (V::Load(total.values + at) / V::Splat(total.sum)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void ScoreIndex(const KeySpan& span, int keys, const HeadVector* queries,
                                  const float* weights, int heads, float* out) {
    KeyRange ranges[kGroup];
    for (KeyRange& range : ranges) range = {0, keys};
    for (int groups = (heads + kGroup - 1) / kGroup, first = 0; groups > 0; --groups) {
      const int size = (heads - first) / groups;
      HeadVector dots[kGroup];
      MultipliersFor(span.dtype, size)
          .score({span, ranges, size, nullptr, false, nullptr}, queries + first, dots);
      for (int at = 0; at < keys; at += kLanes) {
        V sum = first == 0 ? V::Splat(0) : V::Load(out + at);
        for (int head = 0; head < size; ++head) {
          const V positive = Max(V::Load(dots[head].values + at), V::Splat(0));
          sum = Fma(V::Splat(weights[first + head]), positive, sum);
        }
        sum.Store(out + at);
      }
      first += size;
    }
  }

 private:
  // The most queries that share a load, and the most vectors that they load at once.
  static constexpr int kGroup = Unit::kAccumulators < 6 ? Unit::kAccumulators : 6;
  static constexpr int kMaxVectors = 4;
  static_assert(kMaxVectors * kLanes * sizeof(float) <= kTileOverrun);
  static_assert(kMaxVectors - 1 <= kPanelOverrun);
  static constexpr int kLine = 64;

  // Four registers, or one vector if that is more.
  static constexpr int kWideVectors = (4 + V::kRegisters - 1) / V::kRegisters;

  // Prefetches the same bytes of several tiles side by side, since a core draws more from memory in
  // several streams than in one.
  class Fetcher {
   public:
    Fetcher(const std::byte* const* tiles, int count, std::ptrdiff_t first, std::ptrdiff_t bytes)
        : tiles_(tiles), count_(count), offset_(first), end_(count > 0 ? first + bytes : first) {}

    void Fetch(int bytes) {
      if (offset_ >= end_) return;
#pragma GCC unroll 1
      for (owed_ += bytes; owed_ > 0; owed_ -= count_ * kLine, offset_ += kLine) {
        for (int i = 0; i < count_; ++i) __builtin_prefetch(tiles_[i] + offset_, 0, 2);
      }
    }

   private:
    const std::byte* const* tiles_;
    int count_;
    int owed_ = 0;
    std::ptrdiff_t offset_;
    std::ptrdiff_t end_;
  };

  // Prefetches a span's upcoming entries one by one.
  class EntryFetcher {
   public:
    explicit EntryFetcher(const KeySpan& span) : span_(span) {}

    void Allow(int count) { allowed_ = count; }

    // Returns whether there was one to fetch.
    bool Fetch() {
      if (next_ >= allowed_) return false;
      const std::byte* const entry = span_.upcoming_entries[next_++];
#pragma GCC unroll 1
      for (int at = 0; at < span_.entry_bytes; at += kLine) __builtin_prefetch(entry + at, 0, 2);
      return true;
    }

   private:
    const KeySpan& span_;
    int next_ = 0;
    int allowed_ = 0;
  };

  // Queries that share each load.
  struct Group {
    const KeySpan& span;
    const KeyRange* ranges;
    int count;
    HeadVector* out;
    bool prefetch;
    EntryFetcher* entries;
  };

  struct Multipliers {
    void (*score)(const Group& group, const HeadVector* queries, HeadVector* scores);
    void (*add_values)(const Group& group, const HeadVector* weights, KeyRange keys);
  };

  // Products for so many queries, on a cache of that type.
  template <DType kType, int kQueries>
  struct Products {
    static constexpr int kRoom = Unit::kAccumulators / kQueries;
    static constexpr int kVectors = kRoom >= kMaxVectors ? kMaxVectors : kRoom >= 2 ? 2 : 1;
    static constexpr int kBytes = SizeOf(kType);
    static constexpr int kVectorBytes = kLanes * kBytes;
    static constexpr int kTurnBytes = kLanes * kVectors * kVectorBytes;  // Read between prefetches.

    template <typename Body>
    static void ForEachSum(const Body& body) {
#pragma GCC unroll 24
      for (int i = 0; i < kQueries * kVectors; ++i) body(i / kVectors, i % kVectors);
    }

    // sums[q][v] += in[q].values[i] * the vector at address(v) + (i - first) * stride, for each i
    // from `first` to `end` in turn.
    template <typename Address>
    static void Steps(const HeadVector* in, std::ptrdiff_t first, std::ptrdiff_t end,
                      const Address& address, std::ptrdiff_t stride,
                      V (&sums)[kQueries][kVectors]) {
      std::ptrdiff_t offset = 0;
      const auto step = [&](std::ptrdiff_t i) {
        V loaded[kVectors];
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v)
          loaded[v] = V::template Widen<kType>(address(v) + offset);
        V factor{};
        ForEachSum([&](int q, int v) {
          if (v == 0) factor = V::Splat(in[q].values[i]);
          Accumulate(factor, loaded[v], sums[q][v]);
        });
        offset += stride;
      };
      std::ptrdiff_t i = first;
      // Prompts spend their time in whole groups, which alone are worth the longer code.
      if constexpr (kQueries == kGroup && kGroup > 1) {
#pragma GCC unroll 1
        for (; i + 4 <= end; i += 4) {
#pragma GCC unroll 4
          for (int j = 0; j < 4; ++j) step(i + j);
        }
      }
#pragma GCC unroll 1
      for (; i < end; ++i) step(i);
    }

    // Scaled dot products with every key in the tiles that the group sees. Prefetches their values.
    LOCKSTEP_KERNEL void Score(const Group& group, const HeadVector* queries, HeadVector* scores) {
      const KeySpan& span = group.span;
      const std::ptrdiff_t head_dim = span.head_dim;
      const int first = group.ranges[0].begin / kLanes;
      const int last = (group.ranges[kQueries - 1].end - 1) / kLanes;
      Fetcher values(span.tiles + first, group.prefetch ? last + 1 - first : 0,
                     head_dim * kVectorBytes, head_dim * kVectorBytes);
      const std::ptrdiff_t turn = group.prefetch ? kLanes : head_dim;
      for (int tile = first; tile <= last; tile += kVectors) {
        const std::byte* keys[kVectors];
        for (int v = 0; v < kVectors; ++v) keys[v] = span.tiles[tile + v < last ? tile + v : last];
        V sums[kQueries][kVectors];
        ForEachSum([&](int q, int v) { sums[q][v] = V::Splat(0); });
        for (std::ptrdiff_t i = 0; i < head_dim; i += turn) {
          values.Fetch(kTurnBytes);
          const auto address = [&](int v) { return keys[v] + i * kVectorBytes; };
          Steps(queries, i, i + turn < head_dim ? i + turn : head_dim, address, kVectorBytes, sums);
        }
        const float scale = span.scale;
        ForEachSum([&](int q, int v) {
          (sums[q][v] * V::Splat(scale)).Store(scores[q].values + (tile + v) * kLanes);
        });
      }
    }

    // Adds the weighted values of `keys` to the group's results. Prefetches for the next span.
    LOCKSTEP_KERNEL void AddValues(const Group& group, const HeadVector* weights, KeyRange keys) {
      const KeySpan& span = group.span;
      HeadVector* const out = group.out;
      const bool staged = span.panels != nullptr;
      // From one key's vector to the next key's, and to its own next.
      const std::ptrdiff_t stride = staged ? kVectorBytes : span.head_dim * kBytes;
      const std::ptrdiff_t across = staged ? kPanelStride * kBytes : kVectorBytes;
      Fetcher upcoming(span.upcoming, group.prefetch ? span.upcoming_tiles : 0, 0, kLanes * stride);
      for (int column = 0; column < span.value_dim; column += kVectors * kLanes) {
        V sums[kQueries][kVectors];
        ForEachSum(
            [&](int q, int v) { sums[q][v] = V::Load(out[q].values + column + v * kLanes); });
        for (std::ptrdiff_t key = keys.begin, end = 0; key < keys.end; key = end) {
          const std::byte* values = nullptr;
          if (staged) {
            values = span.panels + key * stride;
            end = key + (group.entries->Fetch() ? 2 * kLanes : kKeySpan);
          } else {
            upcoming.Fetch(kTurnBytes);
            const std::ptrdiff_t slot = key % std::size_t{kLanes};
            values = span.tiles[key / std::size_t{kLanes}] + (kLanes + slot) * stride;
            end = key - slot + kLanes;
          }
          const auto address = [&](int v) { return values + (column / kLanes + v) * across; };
          Steps(weights, key, end < keys.end ? end : keys.end, address, stride, sums);
        }
        ForEachSum([&](int q, int v) { sums[q][v].Store(out[q].values + column + v * kLanes); });
      }
    }
  };

  template <DType kType, int kQueries = kGroup>
  static Multipliers MultipliersFor(int queries) {
    if constexpr (kQueries > 1) {
      if (queries < kQueries) return MultipliersFor<kType, kQueries - 1>(queries);
    }
    return {Products<kType, kQueries>::Score, Products<kType, kQueries>::AddValues};
  }

  static Multipliers MultipliersFor(DType dtype, int queries) {
    if (dtype == DType::kBFloat16) return MultipliersFor<DType::kBFloat16>(queries);
    if (dtype == DType::kFloat16) return MultipliersFor<DType::kFloat16>(queries);
    if (dtype == DType::kFloat8E4M3) return MultipliersFor<DType::kFloat8E4M3>(queries);
    if (dtype == DType::kFloat8E5M2) return MultipliersFor<DType::kFloat8E5M2>(queries);
    return MultipliersFor<DType::kFloat32>(queries);
  }

  // Turns scores into weights, and starts the group's results from them. Each loop takes all the
  // queries, so that one's reductions overlap the next one's work.
  LOCKSTEP_KERNEL void Softmax(const Group& group, HeadVector* weights) {
    using Wide = Floats<Unit, kWideVectors>;
    constexpr int kWide = kWideVectors * kLanes;
    const int begin = group.ranges[0].begin / kWide * kWide;
    const int end = (group.ranges[group.count - 1].end + kWide - 1) / kWide * kWide;
    for (int q = 0; q < group.count; ++q) {
      float* const scores = weights[q].values;
      for (int at = begin; at < group.ranges[q].begin; ++at) scores[at] = -math::kInfinity;
      for (int at = group.ranges[q].end; at < end; ++at) scores[at] = -math::kInfinity;
      V max = V::Splat(-math::kInfinity);
      for (int at = begin; at < end; at += kLanes) max = Max(V::Load(scores + at), max);
      group.out[q].max = max.Largest();
    }
    for (int q = 0; q < group.count; ++q) {
      float* const scores = weights[q].values;
      const float max = group.out[q].max;
      for (int at = begin; at < end; at += kWide) {
        Exp(Wide::Load(scores + at) - Wide::Splat(max)).Store(scores + at);
      }
    }
    for (int q = 0; q < group.count; ++q) {
      HeadVector& out = group.out[q];
      V sum = V::Splat(0);
      for (int at = begin; at < end; at += kLanes) sum = sum + V::Load(weights[q].values + at);
      out.sum = sum.Sum();
      // As far as any product reaches.
      for (int at = 0; at < group.span.value_dim; at += kMaxVectors * kLanes) {
        Floats<Unit, kMaxVectors>::Splat(0).Store(out.values + at);
      }
    }
  }

  // The queries go together through the keys that all of them see, and alone through the rest: a
  // weight of zero would not hide a NaN.
  static void WeighValues(const Group& group, const HeadVector* weights) {
    const KeyRange* const ranges = group.ranges;
    const auto add = [&](int first, int count, KeyRange keys) {
      if (keys.begin == keys.end) return;
      MultipliersFor(group.span.dtype, count)
          .add_values(
              {group.span, ranges + first, count, group.out + first, group.prefetch, group.entries},
              weights + first, keys);
    };
    const KeyRange shared{ranges[group.count - 1].begin, ranges[0].end};
    if (shared.begin >= shared.end) {
      for (int q = 0; q < group.count; ++q) add(q, 1, ranges[q]);
      return;
    }
    for (int q = 0; q < group.count; ++q) add(q, 1, {ranges[q].begin, shared.begin});
    add(0, group.count, shared);
    for (int q = 0; q < group.count; ++q) add(q, 1, {shared.end, ranges[q].end});
  }

  static V ExpOfOne(float x) {
    const typename Unit::Float result = math::ExpWith<Unit>(Unit::Splat(x));
    return V::From([&](int) { return result; });
  }
};

}  // namespace lockstep::cpu
