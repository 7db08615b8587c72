#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "ops/cuda/launcher.h"
#include "ops/cuda/peers.h"

namespace lockstep::cuda {

// Packs matrices for the other ranks, each in its own element type, and unpacks theirs. `launcher`
// must outlive it, and have joined a team before any call.
class Exchanger {
 public:
  explicit Exchanger(Launcher& launcher) : launcher_(launcher) {}

  // These implement CudaOps::Join and CudaOps::Exchange.
  void WarmUp(std::int64_t most_bytes);
  void Exchange(std::span<const Parcels> parcels);

 private:
  std::byte* Buffer(std::int64_t bytes);

  Launcher& launcher_;
  Workspace space_{launcher_};  // A mixture exchanges what it keeps in the operations' workspace.
};

}  // namespace lockstep::cuda
