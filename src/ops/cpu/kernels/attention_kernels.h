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
    // Groups of even size: a small last one would wait for its own results.
    for (int groups = (count + kGroup - 1) / kGroup, first = 0; groups > 0; --groups) {
      const int size = (count - first) / groups;
      HeadVector weights[kGroup];
      Score(span, queries + first, {ranges[first].begin, ranges[first + size - 1].end}, size,
            weights);
      for (int i = 0; i < size; ++i) {
        Softmax(span, ranges[first + i], weights[i].values, out[first + i]);
      }
      WeighValues(span, weights, ranges + first, size, out + first);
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

 private:
  // The most queries that share a load, and the most vectors that they load at once.
  static constexpr int kGroup = Unit::kAccumulators < 6 ? Unit::kAccumulators : 6;
  static constexpr int kMaxVectors = 4;
  static_assert(kMaxVectors * kLanes * sizeof(float) <= kTileOverrun);

  // out[q].values[column + 16 v + lane] += in[q].values[row + i] * vectors[v][i][lane], for each i
  // below `steps` in turn.
  struct Product {
    const HeadVector* in;
    int row;
    const std::byte* vectors[kMaxVectors];
    std::ptrdiff_t stride;    // Bytes from one i to the next.
    std::uintptr_t prefetch;  // Bytes from each load to one that a later product will make.
    int steps;
    bool from_zero;
    HeadVector* out;
    int column;
  };

  struct Multiplier {
    void (*run)(const Product&);
    int vectors;
    int element_bytes;
  };

  template <DType kType, int kQueries, int kVectors>
  LOCKSTEP_KERNEL void Multiply(const Product& p) {
    V sums[kQueries][kVectors];
#pragma GCC unroll 24
    for (int i = 0; i < kQueries * kVectors; ++i) {
      const int q = i / kVectors;
      const int v = i % kVectors;
      sums[q][v] = p.from_zero ? V::Splat(0) : V::Load(p.out[q].values + p.column + v * kLanes);
    }
    if (p.steps <= 0) __builtin_unreachable();
    std::ptrdiff_t offset = 0;
    for (std::ptrdiff_t i = p.row; i < std::ptrdiff_t{p.row} + p.steps; ++i, offset += p.stride) {
      V loaded[kVectors];
#pragma GCC unroll 4
      for (int v = 0; v < kVectors; ++v) {
        loaded[v] = V::template Widen<kType>(p.vectors[v] + offset);
        const auto ahead = reinterpret_cast<std::uintptr_t>(p.vectors[v]) + (offset + p.prefetch);
        // NOLINTNEXTLINE(performance-no-int-to-ptr): it need not point into any object.
        __builtin_prefetch(reinterpret_cast<const void*>(ahead), 0, 2);
      }
#pragma GCC unroll 6
      for (int q = 0; q < kQueries; ++q) {
        const V factor = V::Splat(p.in[q].values[i]);
#pragma GCC unroll 4
        for (int v = 0; v < kVectors; ++v) sums[q][v] = Fma(factor, loaded[v], sums[q][v]);
      }
    }
    HeadVector* const out = p.out;
    const int column = p.column;
#pragma GCC unroll 24
    for (int i = 0; i < kQueries * kVectors; ++i) {
      sums[i / kVectors][i % kVectors].Store(out[i / kVectors].values + column +
                                             i % kVectors * kLanes);
    }
  }

  template <DType kType, int kQueries = kGroup>
  static Multiplier MultiplierFor(int queries) {
    if constexpr (kQueries > 1) {
      if (queries < kQueries) return MultiplierFor<kType, kQueries - 1>(queries);
    }
    constexpr int kRoom = Unit::kAccumulators / kQueries;
    constexpr int kVectors = kRoom >= kMaxVectors ? kMaxVectors : kRoom >= 2 ? 2 : 1;
    constexpr int kBytes = SizeOf(kType);
    return {Multiply<kType, kQueries, kVectors>, kVectors, kBytes};
  }

  static Multiplier MultiplierFor(DType dtype, int queries) {
    if (dtype == DType::kBFloat16) return MultiplierFor<DType::kBFloat16>(queries);
    if (dtype == DType::kFloat16) return MultiplierFor<DType::kFloat16>(queries);
    if (dtype == DType::kFloat8E4M3) return MultiplierFor<DType::kFloat8E4M3>(queries);
    if (dtype == DType::kFloat8E5M2) return MultiplierFor<DType::kFloat8E5M2>(queries);
    return MultiplierFor<DType::kFloat32>(queries);
  }

  // Dot products with every key in the tiles that `keys` touches. Prefetches their values.
  static void Score(const KeySpan& span, const HeadVector* queries, KeyRange keys, int count,
                    HeadVector* scores) {
    const Multiplier multiplier = MultiplierFor(span.dtype, count);
    const std::ptrdiff_t stride = kLanes * multiplier.element_bytes;
    Product product{.in = queries,
                    .stride = stride,
                    .prefetch = static_cast<std::uintptr_t>(span.head_dim * stride),
                    .steps = span.head_dim,
                    .from_zero = true,
                    .out = scores};
    const int last = (keys.end - 1) / kLanes;
    for (int tile = keys.begin / kLanes; tile <= last; tile += multiplier.vectors) {
      for (int v = 0; v < kMaxVectors; ++v) {
        product.vectors[v] = span.tiles[tile + v < last ? tile + v : last];
      }
      product.column = tile * kLanes;
      multiplier.run(product);
    }
  }

  // Turns the dot products with `keys` into weights, and starts `out` from them.
  LOCKSTEP_KERNEL void Softmax(const KeySpan& span, KeyRange keys, float* scores, HeadVector& out) {
    const int begin = keys.begin / kLanes * kLanes;
    const int end = (keys.end + kLanes - 1) / kLanes * kLanes;
    for (int at = begin; at < end; at += kLanes) {
      (V::Load(scores + at) * V::Splat(span.scale)).Store(scores + at);
    }
    for (int at = begin; at < keys.begin; ++at) scores[at] = -math::kInfinity;
    for (int at = keys.end; at < end; ++at) scores[at] = -math::kInfinity;

    V max = V::Splat(-math::kInfinity);
    for (int at = begin; at < end; at += kLanes) max = Max(V::Load(scores + at), max);
    out.max = max.Largest();
    max = V::Splat(out.max);

    V sum = V::Splat(0);
    for (int at = begin; at < end; at += kLanes) {
      const V weight = Exp(V::Load(scores + at) - max);
      weight.Store(scores + at);
      sum = sum + weight;
    }
    out.sum = sum.Sum();
    // As far as any product reaches.
    for (int at = 0; at < span.head_dim; at += kMaxVectors * kLanes) {
      for (int v = 0; v < kMaxVectors; ++v) V::Splat(0).Store(out.values + at + v * kLanes);
    }
  }

  // The queries go together through the keys that all of them see, and alone through the rest: a
  // weight of zero would not hide a NaN.
  static void WeighValues(const KeySpan& span, const HeadVector* weights, const KeyRange* ranges,
                          int count, HeadVector* out) {
    const KeyRange shared{ranges[count - 1].begin, ranges[0].end};
    if (shared.begin >= shared.end) {
      for (int i = 0; i < count; ++i) AddValues(span, weights + i, ranges[i], 1, out + i);
      return;
    }
    for (int i = 0; i < count; ++i) {
      AddValues(span, weights + i, {ranges[i].begin, shared.begin}, 1, out + i);
    }
    AddValues(span, weights, shared, count, out);
    for (int i = 0; i < count; ++i) {
      AddValues(span, weights + i, {shared.end, ranges[i].end}, 1, out + i);
    }
  }

  // Prefetches the keys of the next span.
  static void AddValues(const KeySpan& span, const HeadVector* weights, KeyRange keys, int count,
                        HeadVector* out) {
    if (keys.begin == keys.end) return;
    const Multiplier multiplier = MultiplierFor(span.dtype, count);
    const int bytes = multiplier.element_bytes;
    Product product{.in = weights, .stride = span.head_dim * bytes, .out = out};
    for (int key = keys.begin; key < keys.end; key += product.steps) {
      const int slot = key % kLanes;
      const std::byte* values = span.tiles[key / kLanes] + kLanes * product.stride;
      product.row = key;
      product.steps = keys.end - key < kLanes - slot ? keys.end - key : kLanes - slot;
      product.prefetch = reinterpret_cast<std::uintptr_t>(span.upcoming[key / kLanes]) -
                         reinterpret_cast<std::uintptr_t>(values);
      for (int column = 0; column < span.head_dim; column += multiplier.vectors * kLanes) {
        for (int v = 0; v < multiplier.vectors; ++v) {
          product.vectors[v] = values + slot * product.stride + (column + v * kLanes) * bytes;
        }
        product.column = column;
        multiplier.run(product);
      }
    }
  }

  static V ExpOfOne(float x) {
    const typename Unit::Float result = math::ExpWith<Unit>(Unit::Splat(x));
    return V::From([&](int) { return result; });
  }
};

}  // namespace lockstep::cpu
