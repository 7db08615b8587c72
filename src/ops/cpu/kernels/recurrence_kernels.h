#pragma once

#include <cstddef>
#include <cstdint>

#include "ops/cpu/kernels/floats.h"
#include "ops/cpu/kernels/kernels.h"

namespace lockstep::cpu {

// The recipes of RecurrenceKernels. Lanes run across value dimensions. The columns of S never meet,
// so one strip of them goes through every row while it is in the nearest cache.
template <typename Unit>
class RecurrenceRecipes {
  using V = Floats<Unit>;

 public:
  LOCKSTEP_KERNEL void Convolve(const float* const* inputs, const ConvTaps& conv, int count,
                                float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      V sum = conv.bias != nullptr ? V::Load(conv.bias + at, lanes) : V::Splat(0);
      for (int tap = 0; tap < conv.width; ++tap) {
        sum = Fma(V::Load(conv.taps + tap * conv.stride + at, lanes),
                  V::Load(inputs[tap] + at, lanes), sum);
      }
      if (conv.silu) sum = sum / (V::Splat(1) + Exp(-sum));
      sum.Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void Normalize(float* x, int count, float length) {
    V squares = V::Splat(0);
    for (int at = 0; at < count; at += kLanes) {
      squares = Fma(V::Load(x + at), V::Load(x + at), squares);
    }
    const V factor = V::Splat(length / __builtin_sqrtf(squares.Sum() + 1e-6F));
    for (int at = 0; at < count; at += kLanes) (V::Load(x + at) * factor).Store(x + at);
  }

  static void Advance(const DeltaRow* rows, int count, int key_dim, int value_dim,
                      const float* from, float* to) {
    for (int column = 0; column < value_dim;) {
      const std::ptrdiff_t offset = std::ptrdiff_t{column} * key_dim;
      const Strips strips{from + offset, to + offset, key_dim, column, value_dim - column};
      const bool wide = strips.columns_left > (kWide - 1) * kLanes;
      if (rows->out != nullptr) {
        (wide ? AdvanceStrips<kWide, true> : AdvanceStrips<1, true>)(rows, count, strips);
      } else {
        (wide ? AdvanceStrips<kWide, false> : AdvanceStrips<1, false>)(rows, count, strips);
      }
      column += (wide ? kWide : 1) * kLanes;
    }
  }

  static void Scan(const ScanRow* rows, int count, int state_size, int head_dim, const float* from,
                   float* to) {
    for (int column = 0; column < head_dim; column += kLanes) {
      const std::ptrdiff_t offset = std::ptrdiff_t{column} * state_size;
      const Strips strip{from + offset, to + offset, state_size, column, head_dim - column};
      (rows->out != nullptr ? ScanStrip<true> : ScanStrip<false>)(rows, count, strip);
    }
  }

 private:
  // The strips that go together, to have enough chains of additions in flight.
  static constexpr int kWide = Unit::kAccumulators >= 12 ? 2 : 1;

  struct Strips {
    const float* from;
    float* to;
    int key_dim;
    int column;
    int columns_left;
  };

  // One pass over S for each row: it decays and updates S, and reads the result with the row's
  // query and with the next row's key.
  template <int kStrips, bool kOutput>
  LOCKSTEP_KERNEL void AdvanceStrips(const DeltaRow* rows, int count, const Strips& strips) {
    const std::ptrdiff_t key_dim = strips.key_dim;
    const std::ptrdiff_t size = key_dim * kLanes;
    const float* from = strips.from;
    float* const to = strips.to;
    const auto upcoming = reinterpret_cast<std::uintptr_t>(from + kStrips * size);

    V recalled[kStrips];
    ForEachStrip<kStrips>([&](int s) { recalled[s] = V::Splat(0); });
    for (std::ptrdiff_t i = 0; i < key_dim; ++i) {
      const V key = V::Splat(rows->key[i]);
      ForEachStrip<kStrips>([&](int s) {
        recalled[s] = Fma(key, V::Load(from + s * size + i * kLanes), recalled[s]);
      });
    }

    for (int index = 0; index < count; ++index, from = to) {
      const DeltaRow& row = rows[index];
      const DeltaRow& next = rows[index + 1 < count ? index + 1 : index];
      const V alpha = V::Splat(row.alpha);
      V delta[kStrips];
      V out[kStrips];
      ForEachStrip<kStrips>([&](int s) {
        const V value = V::Load(row.value + strips.column + s * kLanes);
        delta[s] = V::Splat(row.beta) * Fma(-alpha, recalled[s], value);
        recalled[s] = out[s] = V::Splat(0);
      });
#pragma GCC unroll 2
      for (std::ptrdiff_t i = 0; i < key_dim; ++i) {
        const V key = V::Splat(row.key[i]);
        const V next_key = V::Splat(next.key[i]);
        const V query = V::Splat(kOutput ? row.query[i] : 0);
        ForEachStrip<kStrips>([&](int s) {
          const std::ptrdiff_t at = s * size + i * kLanes;
          // NOLINTNEXTLINE(performance-no-int-to-ptr): it need not point into any object.
          __builtin_prefetch(reinterpret_cast<const void*>(upcoming + at * sizeof(float)), 0, 2);
          const V state = Fma(alpha, V::Load(from + at), key * delta[s]);
          state.Store(to + at);
          recalled[s] = Fma(next_key, state, recalled[s]);
          if constexpr (kOutput) out[s] = Fma(query, state, out[s]);
        });
      }
      if constexpr (kOutput) {
        ForEachStrip<kStrips>([&](int s) {
          out[s].Store(row.out + strips.column + s * kLanes, strips.columns_left - s * kLanes);
        });
      }
    }
  }

  // One pass over S for each row. It takes the sum's eight parts in turn, so one is in registers.
  template <bool kOutput>
  LOCKSTEP_KERNEL void ScanStrip(const ScanRow* rows, int count, const Strips& strip) {
    constexpr int kParts = 8;
    constexpr int kRun = 4;  // Consecutive dimensions that join one part.
    const std::ptrdiff_t state_size = strip.key_dim;
    for (int index = 0; index < count; ++index) {
      const ScanRow row = rows[index];
      const float* from = index == 0 ? strip.from : strip.to;
      float* to = strip.to;
      const V x = V::Load(row.x + strip.column, strip.columns_left);
      const V input = V::Splat(row.step) * x;
      const V alpha = V::Splat(row.alpha);
      V parts[kParts];
      for (int part = 0; part < kParts; ++part) {
        V sum = V::Splat(0);
        for (std::ptrdiff_t first = part * kRun; first < state_size; first += kParts * kRun) {
#pragma GCC unroll 4
          for (int i = 0; i < kRun; ++i, from += kLanes, to += kLanes) {
            const V state = Fma(alpha, V::Load(from), V::Splat(row.b[first + i]) * input);
            state.Store(to);
            if constexpr (kOutput) sum = Fma(V::Splat(row.c[first + i]), state, sum);
          }
        }
        parts[part] = sum;
      }
      if constexpr (kOutput) {
        const V sum = ((parts[0] + parts[4]) + (parts[2] + parts[6])) +
                      ((parts[1] + parts[5]) + (parts[3] + parts[7]));
        Fma(V::Splat(row.skip), x, sum).Store(row.out + strip.column, strip.columns_left);
      }
    }
  }

  template <int kStrips, typename Body>
  static void ForEachStrip(const Body& body) {
    if constexpr (kStrips > 1) ForEachStrip<kStrips - 1>(body);
    body(kStrips - 1);
  }
};

}  // namespace lockstep::cpu
