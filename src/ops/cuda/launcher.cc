#include "ops/cuda/launcher.h"

#include <cstring>
#include <new>
#include <utility>

#include "base/rank_fault.h"

namespace lockstep::cuda {
namespace {

// A copy to pageable memory would wait inside the runtime, where a dead peer could hold it for
// ever.
constexpr std::size_t kDownloadBytes = std::size_t{256} << 10;

void WatchUntilIdle(Gpu& gpu, const std::function<void(Seconds)>& watch) {
  const Seconds start = SteadyNow();
  while (watch && !gpu.IsIdle()) watch(SteadyNow() - start);
}

}  // namespace

Launcher::Launcher(const CudaOptions& options)
    : gpu_(options.index),
      use_graphs_(options.graphs),
      downloads_(gpu_.AllocatePinned(kDownloadBytes)) {}

Launcher::~Launcher() {
  FreeRetired();
  gpu_.FreePinned(downloads_);
}

DeviceMemory Launcher::Allocate(std::size_t bytes) {
  std::byte* allocated = nullptr;
  try {
    allocated = gpu_.Allocate(std::max<std::size_t>(bytes, 1));
  } catch (const std::bad_alloc&) {
    // The step is lost. Ending it frees what it has retired, for the next to use.
    if (exchanges_.empty()) Finish();
    throw;
  }
  return {allocated, [self = shared_from_this()](std::byte* memory) {
            self->retired_.push_back(memory);
            if (self->recording_.launches.empty() && self->exchanges_.empty()) self->FreeRetired();
          }};
}

void Launcher::AddExchange(std::function<void()> queue) {
  recording_.ends.push_back(Count(recording_.launches));
  exchanges_.push_back(std::move(queue));
}

void Launcher::Finish() {
  if (recording_.launches.empty() && exchanges_.empty()) return;
  Start();
  Wait();
}

void Launcher::Upload(std::span<const std::byte> bytes, void* to) {
  Finish();
  if (bytes.empty()) return;
  gpu_.Select();
  gpu_.Upload(bytes.data(), bytes.size(), to);
  gpu_.Wait();
}

void Launcher::Download(const void* from, std::span<std::byte> bytes) {
  for (std::size_t done = 0; done < bytes.size(); done += kDownloadBytes) {
    const std::size_t size = std::min(bytes.size() - done, kDownloadBytes);
    Start();
    gpu_.Download(static_cast<const std::byte*>(from) + done, size, downloads_);
    Wait();
    std::memcpy(bytes.data() + done, downloads_, size);
  }
}

void Launcher::Start() {
  gpu_.Select();
  if (recording_.launches.empty() && exchanges_.empty()) return;
  recording_.ends.push_back(Count(recording_.launches));
  std::span<const Gpu::Graph> graphs;
  if (use_graphs_ && !eager_) graphs = graphs_.Find(recording_);
  ++(graphs.empty() ? eager_steps_ : replayed_steps_);
  if (trace_ != nullptr) {
    for (const Launch& launch : recording_.launches) trace_->emplace_back(launch.name);
  }

  arguments_.Upload();
  values_.Upload();
  for (int piece = 0; piece < Count(recording_.ends); ++piece) {
    if (piece > 0) {
      // A long step is timed piece by piece, so that its length does not look like a silent rank.
      if (eager_) WatchUntilIdle(gpu_, watch_);
      try {
        exchanges_[piece - 1]();
      } catch (const RankFault&) {
        gpu_.IsIdle();  // If the device has failed, its own error says more than NCCL's.
        throw;
      }
    }
    if (graphs.empty()) {
      for (const Launch& launch : recording_.Piece(piece)) gpu_.Run(launch);
    } else if (graphs[piece] != nullptr) {
      gpu_.Run(graphs[piece]);
    }
  }
}

void Launcher::Wait() {
  if (!exchanges_.empty()) WatchUntilIdle(gpu_, watch_);
  gpu_.Wait();
  recording_.launches.clear();
  recording_.ends.clear();
  exchanges_.clear();
  eager_ = false;
  arguments_.Clear();
  values_.Clear();
  FreeRetired();
}

void Launcher::FreeRetired() noexcept {
  for (std::byte* const memory : retired_) gpu_.Free(memory);
  retired_.clear();
}

}  // namespace lockstep::cuda
