#include "ops/cuda/launcher.h"

#include <cstring>
#include <new>

#include "base/rank_fault.h"

namespace lockstep::cuda {
namespace {

// A copy to pageable memory would wait inside the runtime, where a dead peer could hold it for
// ever.
constexpr std::size_t kDownloadBytes = std::size_t{256} << 10;

}  // namespace

Launcher::Launcher(const CudaOptions& options)
    : gpu_(options.index),
      use_graphs_(options.graphs),
      downloads_(gpu_.AllocatePinned(kDownloadBytes)) {}

Launcher::~Launcher() {
  Leave();
  FreeRetired();
  gpu_.FreePinned(downloads_);
}

DeviceMemory Launcher::Allocate(std::size_t bytes) {
  std::byte* allocated = nullptr;
  try {
    allocated = gpu_.Allocate(std::max<std::size_t>(bytes, 1));
  } catch (const std::bad_alloc&) {
    // The step is lost. Ending it frees what it has retired, for the next to use.
    if (recording_.gathers.empty()) Finish();
    throw;
  }
  return {allocated, [self = shared_from_this()](std::byte* memory) {
            self->retired_.push_back(memory);
            if (self->recording_.empty()) self->FreeRetired();
          }};
}

void Launcher::RequireTeam() const {
  if (team_ == nullptr) throw RankFault("{} has lost the other GPUs.", gpu_.description());
}

const Team& Launcher::team() const {
  RequireTeam();
  return *team_;
}

void Launcher::Finish() {
  if (!recording_.empty()) Run(nullptr, 0);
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
    Run(static_cast<const std::byte*>(from) + done, size);
    std::memcpy(bytes.data() + done, downloads_, size);
  }
}

void Launcher::Run(const void* from, std::size_t bytes) {
  try {
    gpu_.Select();
    if (!recording_.empty()) Start();
    if (bytes > 0) gpu_.Download(from, bytes, downloads_);
    if (!recording_.gathers.empty()) team_->AwaitIdle();
    gpu_.Wait();
  } catch (const RankFault&) {
    if (team_ == nullptr) throw;
    const std::shared_ptr<void> leave(nullptr, [this](void*) { Leave(); });
    gpu_.IsIdle();  // If the device has failed, its own error says more than NCCL's.
    throw;
  }
  recording_.launches.clear();
  recording_.gathers.clear();
  eager_ = false;
  arguments_.Clear();
  values_.Clear();
  FreeRetired();
}

void Launcher::Start() {
  if (!recording_.gathers.empty()) RequireTeam();
  arguments_.Upload();
  values_.Upload();
  const Gpu::Graph graph = use_graphs_ ? graphs_.Find(recording_, eager_, team_.get()) : nullptr;
  ++(graph == nullptr ? eager_steps_ : replayed_steps_);
  if (trace_ != nullptr) {
    for (const Launch& launch : recording_.launches) trace_->emplace_back(launch.name);
  }
  if (graph != nullptr) {
    gpu_.Run(graph);
  } else {
    recording_.Queue(gpu_, team_.get(), /*paced=*/eager_);
  }
}

// The link cannot end while a graph holds one of its exchanges.
void Launcher::Leave() noexcept {
  graphs_.Clear();
  team_.reset();
}

void Launcher::FreeRetired() noexcept {
  for (std::byte* const memory : retired_) gpu_.Free(memory);
  retired_.clear();
}

}  // namespace lockstep::cuda
