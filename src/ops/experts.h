#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "ops/activation.h"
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

// A softmax router. It sends a row to the `top_k` routed experts with the largest logits, and ties
// go to the lower index.
struct RouterSpec {
  int top_k = 0;
  // If true, their weights are a softmax of their logits alone, which is also what renormalising
  // gives. If false, the weights are their part of a softmax of all routed experts' logits.
  bool normalize = true;
  // Whether one more logit follows. Its sigmoid is the weight of a shared expert.
  bool shared = false;
};

// Which experts each row visits, and how much their results count. Any router may write it.
struct Routing {
  Matrix experts;  // [rows, top_k]. The indices of a row are whole numbers in ascending order.
  Matrix weights;  // [rows, top_k], and one more column if there is a shared expert.

  int top_k() const { return experts.cols; }
  Routing Rows(int first, int count) const {
    return {experts.Rows(first, count), weights.Rows(first, count)};
  }
};

// The experts of one layer, which may differ in width and format.
struct Experts {
  std::vector<Expert> routed;
  std::optional<Expert> shared;  // Every row visits this one too.
  Activation activation;
  // Set if other ranks hold the other outputs of every matrix. It gets activations, [any rows, an
  // expert's down.inputs()], in which this rank's columns are written, and fills in the rest before
  // Down reads them. Its calls, their shapes and the order of their rows may depend only on what
  // all ranks have in common: `x`, the routing and the experts' whole widths. Each call is an
  // exchange.
  std::function<void(std::span<const Matrix>)> gather;
};

}  // namespace lockstep
