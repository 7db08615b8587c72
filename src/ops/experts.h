#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "ops/tensor.h"
#include "ops/weight.h"

namespace lockstep {

// Down(Activation(Gate(x), Up(x))).
struct Expert {
  struct Part {
    std::unique_ptr<Weight> weight;
    std::optional<Vector> bias;
  };

  Part gate;
  Part up;
  Part down;
};

// gpt-oss's activation: (u + 1) g sigmoid(alpha g), where g = min(gate, limit) and
// u = clamp(up, -limit, limit).
struct ClampedSwiGlu {
  float alpha = 1;
  float limit = 0;
};

// A mixture of experts, which may differ in width and format.
struct Experts {
  std::vector<Expert> routed;
  // A row goes to the routed experts with the largest logits. Ties go to the lower index.
  int top_k = 0;
  // Their weights are a softmax of those logits alone, which is also what renormalising gives; or,
  // if this is false, their part of a softmax of all.
  bool normalize = true;
  // Every row goes to this one too, weighted by the sigmoid of its logit.
  std::optional<Expert> shared;
  std::optional<ClampedSwiGlu> clamped;  // If unset, the activation is SiLU(gate) * up.
};

}  // namespace lockstep
