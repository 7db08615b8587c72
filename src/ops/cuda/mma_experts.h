#pragma once

#include <cstdint>

#include "ops/cuda/expert_table.h"
#include "ops/cuda/expert_wave.h"
#include "ops/cuda/kernels/mma_products.h"

namespace lockstep::cuda::mma {

// The products of a mixture on float tensor cores. Blocks fetch their rows through the queue of
// visits, so the input is not copied for each expert, and the activations are operands.
class Wave final : public ExpertWave {
 public:
  struct Table : ExpertTable<MmaFactor> {
    Table(Launcher& launcher, const Experts& experts);

    bool fused;  // Whether one launch takes Gate, Up and the activation, in every expert.
  };

  // The most memory that a wave takes for each of its rows.
  static std::int64_t RowBytes(const Experts& experts, const Table& table, int hidden, int top_k);

  Wave(const Context& context, const Experts& experts, const Table& table, Matrix x,
       const Routing& routing, Matrix out);

 private:
  // Float32 room for Gate and Up, if they do not fuse. Without a Gate, the two are one.
  struct Unfused {
    Matrix gate;
    Matrix up;
  };

  int PanelRows() const override { return kernels_.rows; }
  void Divide(Workspace& space) override;
  void Activate() override;
  void ProjectDown() override;

  // `x` is an operand, with a row for each `repeats` visits.
  OperandRows InputFor(const PartTable<MmaFactor>& table, Matrix x, int repeats);
  void MultiplyRouted(const PartTable<MmaFactor>& table, MmaArgs args);

  const Table& table_;
  const MmaKernels& kernels_;
  Matrix rounded_;  // For `x`, unless that is an operand.
  Matrix ordered_;  // For the input of weights that have an order.
  Unfused routed_room_;
  Unfused shared_room_;
};

}  // namespace lockstep::cuda::mma
