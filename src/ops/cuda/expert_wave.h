#pragma once

#include "ops/cuda/kernels/experts.h"
#include "ops/cuda/launcher.h"
#include "ops/experts.h"
#include "ops/ops.h"

namespace lockstep::cuda {

// Takes some rows through their experts. The routed experts' matrices have a row for each visit,
// and the shared expert is an ordinary product. Each arithmetic supplies the products.
class ExpertWave {
 public:
  ExpertWave(const Context& context, const Experts& experts, Matrix x, const Routing& routing,
             Matrix out);
  virtual ~ExpertWave() = default;

  void Run();

 protected:
  struct Matrices {
    Matrix activations;
    Matrix local;  // This rank's part of the activations.
    Matrix results;
  };

  // How many rows a block takes for one expert.
  virtual int PanelRows() const = 0;
  // Takes the activations of both kinds of expert, and any room that the products need.
  virtual void Divide(Workspace& space) = 0;
  // Computes each `local`.
  virtual void Activate() = 0;
  // Computes each `results`.
  virtual void ProjectDown() = 0;

  static Projection Into(const Expert::Part& part, Matrix out) {
    return {part.weight.get(), part.bias ? &*part.bias : nullptr, out};
  }

  static int SharedWidth(const Experts& experts) {
    return experts.shared ? experts.shared->down.weight->inputs() : 0;
  }

  // `first` and `local` are this rank's columns of `activations`.
  Matrices TakeMatrices(Workspace& space, Matrix activations, int first, int local) const;

  const Context& context_;
  const Experts& experts_;
  Matrix x_;
  int top_k_;
  int visits_;
  int padded_visits_;
  int panels_ = 0;  // No routing needs more.
  Matrices routed_;
  Matrices shared_;
  Visits grouped_;

 private:
  Routing routing_;
  Matrix out_;
};

// The threads of a block that routes, groups or mixes so many items.
int RoutingThreads(int items);

}  // namespace lockstep::cuda
