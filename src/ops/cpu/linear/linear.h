#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "base/ids.h"
#include "base/thread_pool.h"
#include "ops/cpu/isa.h"
#include "ops/dtype.h"
#include "ops/ops.h"
#include "ops/tensor.h"
#include "ops/weight.h"

namespace lockstep::cpu {

struct Kernels;

struct Product {
  Matrix x;
  Projection projection;
};

// The CPU's weights and matrix products (docs/internals/kernels.md). The methods keep the contracts
// of their namesakes in Ops, and take only weights that this object made. One thread at a time.
// `pool` must outlive this object; weights may outlive both.
class LinearOps {
 public:
  LinearOps(ThreadPool& pool, Isa isa, DType dtype);
  LinearOps(ThreadPool& pool, const Kernels& kernels, DType dtype);
  ~LinearOps();
  LinearOps(const LinearOps&) = delete;
  LinearOps& operator=(const LinearOps&) = delete;

  std::unique_ptr<Weight> CreateWeight(const HostMatrix& source, Quantization quantization);
  std::int64_t WeightBytes(const HostMatrix& source, Quantization quantization) const;
  void Embed(const Weight& table, std::span<const TokenId> tokens, Matrix out);
  void Linear(Matrix x, std::span<const Projection> projections);

  // Independent products, such as each expert's rows, in one parallel region. Neighbours with the
  // same `x` share its preparation. No output may overlap another, or any input.
  void LinearGrouped(std::span<const Product> products);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace lockstep::cpu
