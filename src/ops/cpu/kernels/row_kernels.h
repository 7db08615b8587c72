#pragma once

#include "ops/cpu/kernels/floats.h"

namespace lockstep::cpu {

// The recipes of RowKernels.
template <typename Unit>
class RowRecipes {
  using V = Floats<Unit>;

 public:
  LOCKSTEP_KERNEL void RmsNorm(const float* x, const float* gain, int count, float epsilon,
                               float* out) {
    V squares = V::Splat(0);
    V::ForEach(count, [&](int at, int lanes) {
      const V value = V::Load(x + at, lanes);
      squares = Fma(value, value, squares);
    });
    const float mean = squares.Sum() / static_cast<float>(count);
    const V inverse = V::Splat(1 / __builtin_sqrtf(mean + epsilon));
    V::ForEach(count, [&](int at, int lanes) {
      (V::Load(x + at, lanes) * inverse * V::Load(gain + at, lanes)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void LayerNorm(const float* x, const float* gain, const float* bias, int count,
                                 float epsilon, float* out) {
    V sum = V::Splat(0);
    V::ForEach(count, [&](int at, int lanes) { sum = sum + V::Load(x + at, lanes); });
    const V mean = V::Splat(sum.Sum() / static_cast<float>(count));
    V::ForEach(count,
               [&](int at, int lanes) { (V::Load(x + at, lanes) - mean).Store(out + at, lanes); });
    RmsNorm(out, gain, count, epsilon, out);
    AddScaled(bias, 1, count, out);
  }

  LOCKSTEP_KERNEL void SwiGlu(const float* gate, const float* up, int count, float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      const V g = V::Load(gate + at, lanes);
      (g / (V::Splat(1) + Exp(-g)) * V::Load(up + at, lanes)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void GeGlu(const float* gate, const float* up, int count, float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      const V g = V::Load(gate + at, lanes);
      const V exponent = g * Fma(g * g, V::Splat(math::kGeluCubic), V::Splat(math::kGeluLinear));
      (g / (V::Splat(1) + Exp(exponent)) * V::Load(up + at, lanes)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void ClampedSwiGlu(const float* gate, const float* up, int count, float alpha,
                                     float limit, float* out) {
    const V one = V::Splat(1);
    const V most = V::Splat(limit);
    V::ForEach(count, [&](int at, int lanes) {
      const V g = Min(most, V::Load(gate + at, lanes));
      const V u = Max(-most, Min(most, V::Load(up + at, lanes)));
      (g / (one + Exp(g * V::Splat(-alpha))) * (u + one)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void SquaredRelu(const float* x, int count, float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      const V positive = Max(V::Splat(0), V::Load(x + at, lanes));
      (positive * positive).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void SigmoidGate(const float* gate, const float* x, int count, float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      const V g = V::Load(gate + at, lanes);
      (V::Load(x + at, lanes) / (V::Splat(1) + Exp(-g))).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void Multiply(const float* factors, int run, const float* x, int count,
                                float* out) {
    if (run == 1) {
      return V::ForEach(count, [&](int at, int lanes) {
        (V::Load(x + at, lanes) * V::Load(factors + at, lanes)).Store(out + at, lanes);
      });
    }
    for (int first = 0; first < count; first += run) {
      const V factor = V::Splat(*factors++);
      V::ForEach(run, [&](int at, int lanes) {
        (V::Load(x + first + at, lanes) * factor).Store(out + first + at, lanes);
      });
    }
  }

  LOCKSTEP_KERNEL void Map(Elementwise function, int count, float* x) {
    V::ForEach(count, [&](int at, int lanes) {
      const V given = V::Load(x + at, lanes);
      const V mapped = V::From([&](int i) { return EvaluateWith<Unit>(function, given.regs[i]); });
      mapped.Store(x + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void AddScaled(const float* x, float scale, int count, float* out) {
    V::ForEach(count, [&](int at, int lanes) {
      Fma(V::Load(x + at, lanes), V::Splat(scale), V::Load(out + at, lanes)).Store(out + at, lanes);
    });
  }

  LOCKSTEP_KERNEL void Rotate(const float* angles, int pairs, float* head) {
    V::ForEach(pairs, [&](int at, int lanes) {
      const V cos = V::Load(angles + at, lanes);
      const V sin = V::Load(angles + pairs + at, lanes);
      const V x = V::Load(head + at, lanes);
      const V y = V::Load(head + pairs + at, lanes);
      (x * cos - y * sin).Store(head + at, lanes);
      (y * cos + x * sin).Store(head + pairs + at, lanes);
    });
  }

  LOCKSTEP_KERNEL float Dot(const float* a, const float* b, int count) {
    V sum = V::Splat(0);
    V::ForEach(count, [&](int at, int lanes) {
      sum = Fma(V::Load(a + at, lanes), V::Load(b + at, lanes), sum);
    });
    return sum.Sum();
  }
};

}  // namespace lockstep::cpu
