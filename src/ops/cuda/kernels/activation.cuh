#pragma once

#include "ops/activation.h"
#include "ops/cuda/kernels/device.cuh"

namespace lockstep::cuda {

// The recipe of a gated linear unit.
__device__ inline float Activate(const Activation& activation, float gate, float up) {
  if (activation.kind == Activation::Kind::kSquaredRelu) return up < 0 ? 0 : up * up;
  float exponent = -gate;
  if (activation.kind == Activation::Kind::kGeGlu) {
    exponent = gate * fmaf(gate * gate, math::kGeluCubic, math::kGeluLinear);
  } else if (activation.kind == Activation::Kind::kClampedSwiGlu) {
    // fminf would drop a NaN.
    const auto cap = [&](float x) { return activation.limit < x ? activation.limit : x; };
    gate = cap(gate);
    up = (-activation.limit > up ? -activation.limit : cap(up)) + 1;
    exponent = gate * -activation.alpha;
  }
  return gate / (1 + math::Exp(exponent)) * up;
}

}  // namespace lockstep::cuda
