#pragma once

#include <optional>

#include "ops/ops.h"

namespace lockstep {

// What a model does to the results of its head.
struct LogitTransform {
  float scale = 1;
  std::optional<float> cap;  // If set, a scaled logit x then becomes cap * tanh(x / cap).

  void Apply(Ops& ops, Matrix logits) const {
    if (cap) return ops.Map({Elementwise::Kind::kTanh, scale / *cap, *cap}, logits);
    if (scale != 1) ops.Map({.outer = scale}, logits);
  }
};

}  // namespace lockstep
