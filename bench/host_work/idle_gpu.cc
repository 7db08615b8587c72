// A GPU that does nothing, so that only the back end's own work takes time.

#include <new>

#include "ops/cuda/gpu.h"

namespace lockstep::cuda {
namespace {

constexpr std::align_val_t kIdleAlignment{256};

}  // namespace

int Gpu::CountVisible(std::string& /*cause*/) { return 1; }

// It has as many multiprocessors as an H100.
Gpu::Gpu(int index) : index_(index), description_("an idle GPU"), multiprocessors_(132) {}
Gpu::~Gpu() = default;

HostMemory Gpu::Memory() const { return {}; }
void Gpu::Select() const {}

std::byte* Gpu::Allocate(std::size_t bytes) {
  return static_cast<std::byte*>(operator new(bytes, kIdleAlignment));
}
std::byte* Gpu::AllocatePinned(std::size_t bytes) { return Allocate(bytes); }
void Gpu::Free(std::byte* memory) noexcept { operator delete(memory, kIdleAlignment); }
void Gpu::FreePinned(std::byte* memory) noexcept { Free(memory); }

void Gpu::Upload(const void* /*from*/, std::size_t /*bytes*/, void* /*to*/) {}
void Gpu::Download(const void* /*from*/, std::size_t /*bytes*/, void* /*to*/) {}
void Gpu::Run(const Launch& /*launch*/) {}
void Gpu::Run(const Graph& /*graph*/) {}

Gpu::Graph Gpu::Capture(const std::function<void()>& /*queue*/) { return std::make_shared<int>(); }

bool Gpu::IsIdle() { return true; }
void Gpu::Wait() {}

}  // namespace lockstep::cuda
