#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "base/system.h"

namespace lockstep::cuda {

struct Extent {
  int x = 1;
  int y = 1;
  int z = 1;

  bool operator==(const Extent&) const = default;
};

// One launch of a Kernel, whose arguments are in device memory.
struct Launch {
  const char* name;
  const void* entry;
  const void* args;
  Extent blocks;
  Extent threads;
  int shared_bytes;

  bool operator==(const Launch&) const = default;
};

// One GPU and one stream on it: all that the back end asks of the CUDA runtime. One thread at a
// time. A failed allocation throws std::bad_alloc, and any other failure RankFault.
class Gpu {
 public:
  using Graph = std::shared_ptr<void>;

  // How many CUDA_VISIBLE_DEVICES leaves. If none, `cause` says why. Opens no context.
  static int CountVisible(std::string& cause);

  // `index` is among those. Throws ConfigError if that GPU is too old.
  explicit Gpu(int index);
  ~Gpu();
  Gpu(const Gpu&) = delete;
  Gpu& operator=(const Gpu&) = delete;

  // "cuda:0 (NVIDIA L40S, sm_89)".
  const std::string& description() const { return description_; }
  int multiprocessors() const { return multiprocessors_; }
  void* stream() const { return stream_; }
  HostMemory Memory() const;

  // Makes this the calling thread's GPU, which queueing work and NCCL take for granted.
  void Select() const;

  // Both are aligned to 256 bytes.
  std::byte* Allocate(std::size_t bytes);
  std::byte* AllocatePinned(std::size_t bytes);
  void Free(std::byte* memory) noexcept;
  void FreePinned(std::byte* memory) noexcept;

  // These only queue work. Host memory must stay as it is until the stream is idle.
  void Upload(const void* from, std::size_t bytes, void* to);
  void Download(const void* from, std::size_t bytes, void* to);
  void Run(const Launch& launch);
  void Run(const Graph& graph);

  // A graph of what `queue` queues, none of which runs.
  Graph Capture(const std::function<void()>& queue);

  bool IsIdle();
  void Wait();

 private:
  void Require(int status, const char* action) const;

  int index_;
  std::string description_;
  int multiprocessors_ = 0;
  void* stream_ = nullptr;
};

}  // namespace lockstep::cuda
