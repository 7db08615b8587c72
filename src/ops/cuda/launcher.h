#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/check.h"
#include "base/ids.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/gpu.h"
#include "ops/cuda/graph_cache.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/cuda/recording.h"
#include "ops/cuda/staging.h"
#include "ops/cuda/team.h"
#include "ops/tensor.h"

namespace lockstep::cuda {

// Device memory. It is freed once its last owner is gone and no recorded launch can use it.
using DeviceMemory = std::shared_ptr<std::byte>;

struct Grid {
  Extent blocks;
  Extent threads;
  int shared_bytes = 0;  // Beyond the kernel's own.
};

// A count that changes from step to step enters a grid only through this, so that steps recur.
inline int Padded(int count) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(count)));
}

inline View ViewOf(Matrix matrix) {
  CHECK(matrix.dtype == DType::kFloat32, "{} in place of float32", NameOf(matrix.dtype));
  return {matrix.Row(0), matrix.stride};
}
inline TypedView TypedViewOf(Matrix matrix) { return {matrix.data, matrix.stride, matrix.dtype}; }

// Records a step's launches, and runs them when a result is wanted: one by one, or as the graph of
// an earlier step that made the same. Arguments, pointers and true counts included, travel in
// device memory, so only kernels and grids need be the same. One thread at a time.
class Launcher : public std::enable_shared_from_this<Launcher> {
 public:
  explicit Launcher(const CudaOptions& options);
  ~Launcher();

  Gpu& gpu() { return gpu_; }
  const Gpu& gpu() const { return gpu_; }
  LaunchCounts counts() const { return {eager_steps_, replayed_steps_, graphs_.captures()}; }

  DeviceMemory Allocate(std::size_t bytes);

  template <typename Args>
  void Add(const Kernel<Args>& kernel, const Grid& grid, std::span<const Args> args) {
    recording_.launches.push_back({kernel.name, reinterpret_cast<const void*>(kernel.entry),
                                   arguments_.Add(std::as_bytes(args)), grid.blocks, grid.threads,
                                   kernel.shared_bytes + grid.shared_bytes});
  }
  template <typename Args>
  void Add(const Kernel<Args>& kernel, const Grid& grid, const Args& args) {
    Add(kernel, grid, std::span(&args, 1));
  }

  // A copy of `values` for this step's kernels to read. Null if there are none.
  template <typename Range>
  const auto* Stage(const Range& values) {
    const auto bytes = std::as_bytes(std::span(values));
    return reinterpret_cast<const typename Range::value_type*>(
        bytes.empty() ? nullptr : values_.AddOnce(bytes));
  }

  // Links this GPU to the others. After a RankFault the link is gone, and team() throws another.
  void Join(std::unique_ptr<Peers> peers) {
    team_ = std::make_unique<Team>(gpu_, std::move(peers));
  }
  const Team& team() const;
  // Records a call of Team::AllGather.
  void AddGather(std::byte* buffer, std::size_t bytes) {
    recording_.gathers.push_back({Count(recording_.launches), buffer, bytes});
  }

  // This step is too long to gain from a graph.
  void SkipGraph() { eager_ = true; }

  // All three run what is recorded, and wait.
  void Finish();
  void Upload(std::span<const std::byte> bytes, void* to);
  void Download(const void* from, std::span<std::byte> bytes);

  // While `names` is set, it gets the name of every kernel that runs.
  void Trace(std::vector<std::string_view>* names) { trace_ = names; }

 private:
  // Runs what is recorded, downloads `bytes` into `downloads_`, and waits.
  void Run(const void* from, std::size_t bytes);
  void Start();
  void RequireTeam() const;
  void Leave() noexcept;
  void FreeRetired() noexcept;

  Gpu gpu_;
  bool use_graphs_;
  Staging arguments_{gpu_};
  Staging values_{gpu_};
  GraphCache graphs_{gpu_};
  std::byte* downloads_;  // Pinned.
  std::unique_ptr<Team> team_;
  std::vector<std::string_view>* trace_ = nullptr;
  std::int64_t eager_steps_ = 0;
  std::int64_t replayed_steps_ = 0;

  // The step so far.
  Recording recording_;
  bool eager_ = false;
  std::vector<std::byte*> retired_;
};

// Memory that one operation after another takes for its own. It grows as they ask.
class Workspace {
 public:
  explicit Workspace(Launcher& launcher) : launcher_(launcher) {}

  // Calls `plan(*this)`, and again if it took more than there was room for. What earlier plans
  // took stays valid for the launches that are already recorded.
  template <typename Plan>
  void Divide(const Plan& plan) {
    used_ = 0;
    plan(*this);
    if (used_ <= size_) return;
    const std::size_t size = used_ + used_ / 4;
    size_ = 0;
    memory_.reset();
    memory_ = launcher_.Allocate(size);
    size_ = size;
    used_ = 0;
    plan(*this);
  }

  template <typename T>
  T* Take(std::int64_t count) {
    const std::size_t first = used_;
    used_ += RoundUp<std::size_t>(count * sizeof(T), 256);
    return used_ <= size_ ? reinterpret_cast<T*>(memory_.get() + first) : nullptr;
  }
  Matrix Take(int rows, int cols) {
    const int stride = RoundUp(cols, 4);
    return {Take<float>(std::int64_t{rows} * stride), rows, cols, stride};
  }

 private:
  Launcher& launcher_;
  DeviceMemory memory_;
  std::size_t size_ = 0;
  std::size_t used_ = 0;
};

// What the operations of one GPU share.
struct Context {
  Launcher& launcher;
  Workspace& workspace;
  std::int64_t wave_bytes;  // See CudaOptions.
  Arithmetic arithmetic;
  DType dtype;

  bool uses_tensor_cores() const { return arithmetic != Arithmetic::kPortable; }

  // How many of `rows` go into one wave.
  int WaveRows(int rows, std::int64_t row_bytes) const {
    return static_cast<int>(std::clamp<std::int64_t>(wave_bytes / row_bytes, 1, std::max(rows, 1)));
  }
};

}  // namespace lockstep::cuda
