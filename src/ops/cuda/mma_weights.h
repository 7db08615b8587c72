#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cuda/kernels/mma_weights.h"
#include "ops/weight.h"

namespace lockstep::cuda {

// Lays one weight out for float tensor cores. `source` must outlive it.
class MmaLayout {
 public:
  // Does not read `source.data`.
  MmaLayout(const HostMatrix& source, Quantization quantization, DType dtype);

  std::int64_t bytes() const;

  // What the device is to hold.
  std::vector<std::byte> Pack(ThreadPool& pool) const;
  // The weight, once that is at `memory`.
  MmaWeightView ViewAt(const std::byte* memory) const;

 private:
  bool ordered() const { return source_.encoding && source_.encoding->has_input_order; }
  std::int64_t order_start() const { return view_.tiles() * view_.tile_bytes(); }

  const HostMatrix& source_;
  DType dtype_;
  MmaWeightView view_;  // Without its pointers.
};

}  // namespace lockstep::cuda
