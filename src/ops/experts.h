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

  Part gate;  // It has no weight if the activation is not gated.
  Part up;
  Part down;
  // With Experts::gather, `gate` and `up` give only down's inputs from this one on, and perhaps not
  // all of those.
  int first_activation = 0;
};

// Where the weight of a shared expert, which every row visits, comes from.
enum class SharedWeight {
  kNone,   // There is no such expert.
  kGated,  // It is the sigmoid of one more logit, which follows those of the routed experts.
  kOne,
};

// A router scores the routed experts, and sends a row to the `top_k` best. Ties go to the lower
// index. The vectors are borrowed and optional, and have a number for each routed expert.
struct RouterSpec {
  static constexpr int kMaxExperts = 2048;

  enum class Scoring { kSoftmax, kSigmoid };

  int top_k = 0;
  // If true, the chosen scores are divided by their sum plus `epsilon`.
  bool normalize = true;
  SharedWeight shared = SharedWeight::kNone;
  Scoring scoring = Scoring::kSoftmax;
  // These two multiply the weights of the routed experts.
  float scale = 1;
  const Vector* expert_scales = nullptr;

  // The rest applies only to sigmoids.
  float epsilon = 0;
  const Vector* choice_bias = nullptr;  // Is added to the scores for the choice, not the weights.
  // The experts form `groups` equal runs, each as good as its two best together. Only those in the
  // best `top_groups` can be chosen.
  int groups = 1;
  int top_groups = 1;

  // The columns that the shared expert adds to the logits, and to Routing::weights.
  int shared_logits() const { return shared == SharedWeight::kGated ? 1 : 0; }
  int shared_weights() const { return shared != SharedWeight::kNone ? 1 : 0; }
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
