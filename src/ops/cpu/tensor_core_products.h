#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "ops/ops.h"
#include "ops/tensor_core.h"

namespace lockstep::cpu {

// The scalar recipes of matrix products on tensor cores. The methods keep the contracts of their
// namesakes in Ops, and take only weights that this object made. `ops` lends its threads and its
// row operations, and must outlive this object.
class TensorCoreProducts {
 public:
  TensorCoreProducts(Ops& ops, Arithmetic arithmetic, DType dtype);

  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source, Quantization quantization) const;
  static std::int64_t WeightBytes(const HostMatrix& source);
  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out) const;
  void Linear(Matrix x, std::span<const Projection> projections) const;
  void AddExperts(Matrix x, const Routing& routing, const Experts& experts, Matrix out) const;

 private:
  void Multiply(Matrix x, const Projection& projection) const;

  Ops& ops_;
  recipe::TensorCore core_;
  DType dtype_;
};

}  // namespace lockstep::cpu
