#pragma once

#include <cstdint>
#include <memory>

#include "base/thread_pool.h"
#include "ops/cuda/kernels/weights.h"
#include "ops/cuda/launcher.h"
#include "ops/weight.h"

namespace lockstep::cuda {

class DeviceWeight final : public Weight {
 public:
  DeviceWeight(const WeightView& view, std::int64_t bytes, DeviceMemory memory)
      : Weight(view.outputs, view.inputs), view_(view), bytes_(bytes), memory_(std::move(memory)) {}

  std::int64_t bytes() const override { return bytes_; }
  const WeightView& view() const { return view_; }

  // Where Mixture keeps what it knows of the experts whose first weight this is.
  std::shared_ptr<void>& attachment() const { return attachment_; }

 private:
  WeightView view_;
  std::int64_t bytes_;
  DeviceMemory memory_;
  mutable std::shared_ptr<void> attachment_;
};

inline const WeightView& ViewOf(const Weight& weight) {
  return static_cast<const DeviceWeight&>(weight).view();
}

// Lays weights out on the host, and copies them to the device. They may outlive it, but `launcher`
// must.
class WeightPacker {
 public:
  WeightPacker(Launcher& launcher, const CudaOptions& options);

  ThreadPool& threads() { return pool_; }

  // Without its pointers.
  WeightView Describe(const HostMatrix& source, Quantization quantization) const;
  std::int64_t Bytes(const HostMatrix& source, Quantization quantization) const;
  std::unique_ptr<Weight> Create(const HostMatrix& source, Quantization quantization);

 private:
  DeviceMemory Allocate(std::int64_t bytes);

  Launcher& launcher_;
  bool narrow_;
  ThreadPool pool_;
  DeviceMemory slab_;
  std::int64_t slab_left_ = 0;
  std::int64_t shared_bytes_ = 0;  // Of all slabs so far.
};

}  // namespace lockstep::cuda
