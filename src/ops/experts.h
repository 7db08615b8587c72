#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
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
  // With Experts::gather, `gate` and `up` give only down's inputs from this one on, and perhaps not
  // all of those.
  int first_activation = 0;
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
  // Set if other ranks hold the other outputs of every matrix. It gets activations, [any rows, an
  // expert's down.inputs()], in which this rank's columns are written, and fills in the rest before
  // Down reads them. Its calls, their shapes and the order of their rows may depend only on what
  // all ranks have in common: `x`, `logits` and the experts' whole widths. Each call is an
  // exchange.
  std::function<void(std::span<const Matrix>)> gather;
};

}  // namespace lockstep
