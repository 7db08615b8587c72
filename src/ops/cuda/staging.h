#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {

// Values on their way to a step's kernels: gathered in pinned memory, and copied at once. The same
// sizes in the same order get the same addresses in every step. `gpu` must outlive it.
class Staging {
 public:
  explicit Staging(Gpu& gpu) : gpu_(gpu) {}
  ~Staging();
  Staging(const Staging&) = delete;
  Staging& operator=(const Staging&) = delete;

  // Returns where the bytes will be on the device, aligned to 16, until Clear.
  const std::byte* Add(std::span<const std::byte> bytes);
  // Does the same, but reuses equal bytes that are among the last few added, as every layer's block
  // tables are.
  const std::byte* AddOnce(std::span<const std::byte> bytes);

  // Queues the copies. Nothing may be added until they have ended and Clear has been called.
  void Upload();
  void Clear();

 private:
  struct Chunk {
    std::byte* host = nullptr;
    std::byte* device = nullptr;
    std::size_t size = 0;
    std::size_t used = 0;
  };

  struct Entry {
    std::span<const std::byte> host;
    const std::byte* device;
  };

  Entry Append(std::span<const std::byte> bytes);

  Gpu& gpu_;
  std::vector<Chunk> chunks_;
  std::vector<Entry> recent_;  // The last used comes first.
};

}  // namespace lockstep::cuda
