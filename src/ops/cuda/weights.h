#pragma once

#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cuda/kernels/weights.h"
#include "ops/cuda/launcher.h"
#include "ops/weight.h"

namespace lockstep::cuda {

class DeviceWeight : public Weight {
 public:
  DeviceWeight(int outputs, int inputs, std::int64_t bytes, DeviceMemory memory)
      : Weight(outputs, inputs), bytes_(bytes), memory_(std::move(memory)) {}

  std::int64_t bytes() const override { return bytes_; }

  // Where the table is kept of the experts, or heads, whose first weight this is.
  std::shared_ptr<void>& attachment() const { return attachment_; }

 private:
  std::int64_t bytes_;
  DeviceMemory memory_;
  mutable std::shared_ptr<void> attachment_;
};

// `ViewType` is WeightView in the portable arithmetic, and MmaWeightView in the others.
template <typename ViewType>
class ViewedWeight final : public DeviceWeight {
 public:
  ViewedWeight(const ViewType& view, std::int64_t bytes, DeviceMemory memory)
      : DeviceWeight(view.outputs, view.inputs, bytes, std::move(memory)), view_(view) {}

  const ViewType& view() const { return view_; }

 private:
  ViewType view_;
};

template <typename ViewType = WeightView>
const ViewType& ViewOf(const Weight& weight) {
  return static_cast<const ViewedWeight<ViewType>&>(weight).view();
}

// Lays weights out on the host, and copies them to the device. They may outlive it, but the
// launcher must.
class WeightPacker {
 public:
  WeightPacker(const Context& context, int threads);

  ThreadPool& threads() { return pool_; }

  std::int64_t Bytes(const HostMatrix& source, Quantization quantization) const;
  std::unique_ptr<Weight> Create(const HostMatrix& source, Quantization quantization);

 private:
  // The portable layout, without its pointers.
  WeightView Describe(const HostMatrix& source, Quantization quantization) const;
  std::unique_ptr<Weight> CreatePortable(const HostMatrix& source, Quantization quantization);
  int OrderId(const HostMatrix& source);
  DeviceMemory Allocate(std::int64_t bytes);

  Launcher& launcher_;
  DType dtype_;
  bool tensor_cores_;
  ThreadPool pool_;
  std::vector<std::int32_t> last_order_;
  int last_order_id_ = 0;
  DeviceMemory slab_;
  std::int64_t slab_left_ = 0;
  std::int64_t shared_bytes_ = 0;  // Of all slabs so far.
};

}  // namespace lockstep::cuda
