#include "ops/cuda/gpu.h"

#include <new>

#include <cuda_runtime.h>

#include "base/rank_fault.h"

namespace lockstep::cuda {
namespace {

constexpr int kOldestMajor = 8;  // For `mma` on 32 bytes.

// A kernel must opt in to more shared memory than the first. The second is the most that sm_86,
// sm_89 and sm_120 have for a block.
constexpr int kDefaultSharedBytes = 48 << 10;
constexpr int kMostSharedBytes = 99 << 10;

cudaStream_t AsStream(void* stream) { return static_cast<cudaStream_t>(stream); }

dim3 AsDim(Extent extent) {
  return {static_cast<unsigned>(extent.x), static_cast<unsigned>(extent.y),
          static_cast<unsigned>(extent.z)};
}

}  // namespace

int Gpu::CountVisible(std::string& cause) {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess && count > 0) return count;
  cause = cudaGetErrorString(status == cudaSuccess ? cudaErrorNoDevice : status);
  if (status == cudaErrorInsufficientDriver) {
    cause = fmt::format("the NVIDIA driver is missing, or older than CUDA {}.{} needs",
                        CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
  }
  return 0;
}

Gpu::Gpu(int index) : index_(index), description_(fmt::format("cuda:{}", index)) {
  cudaDeviceProp properties{};
  Require(cudaGetDeviceProperties(&properties, index), "reading its properties");
  description_ += fmt::format(" ({}, sm_{}{})", static_cast<const char*>(properties.name),
                              properties.major, properties.minor);
  if (properties.major < kOldestMajor) {
    throw ConfigError(
        "{} is too old: the kernels need sm_80 or later. Choose another with CUDA_VISIBLE_DEVICES, "
        "or use --device cpu.",
        description_);
  }
  multiprocessors_ = properties.multiProcessorCount;
  Select();
  cudaStream_t stream = nullptr;
  Require(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_ = stream;
}

Gpu::~Gpu() { cudaStreamDestroy(AsStream(stream_)); }

HostMemory Gpu::Memory() const {
  Select();
  std::size_t free = 0;
  std::size_t total = 0;
  Require(cudaMemGetInfo(&free, &total), "measuring its memory");
  return {.total = static_cast<std::int64_t>(total), .available = static_cast<std::int64_t>(free)};
}

void Gpu::Select() const { Require(cudaSetDevice(index_), "opening a context"); }

std::byte* Gpu::Allocate(std::size_t bytes) {
  Select();
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  Require(status, "allocating memory");
  return static_cast<std::byte*>(memory);
}

std::byte* Gpu::AllocatePinned(std::size_t bytes) {
  Select();
  void* memory = nullptr;
  const cudaError_t status = cudaMallocHost(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  Require(status, "pinning host memory");
  return static_cast<std::byte*>(memory);
}

// Either fails only once the context has, which the next call that matters reports.
void Gpu::Free(std::byte* memory) noexcept {
  if (cudaSetDevice(index_) == cudaSuccess) cudaFree(memory);
}

void Gpu::FreePinned(std::byte* memory) noexcept {
  if (cudaSetDevice(index_) == cudaSuccess) cudaFreeHost(memory);
}

void Gpu::Upload(const void* from, std::size_t bytes, void* to) {
  Require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyHostToDevice, AsStream(stream_)),
          "copying to it");
}

void Gpu::Download(const void* from, std::size_t bytes, void* to) {
  Require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToHost, AsStream(stream_)),
          "copying from it");
}

void Gpu::Run(const Launch& launch) {
  if (launch.shared_bytes > kDefaultSharedBytes) {
    Require(cudaFuncSetAttribute(launch.entry, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                 kMostSharedBytes),
            "allowing a kernel more shared memory");
  }
  const void* args = launch.args;
  void* parameters[] = {static_cast<void*>(&args)};
  const cudaError_t status =
      cudaLaunchKernel(launch.entry, AsDim(launch.blocks), AsDim(launch.threads), parameters,
                       launch.shared_bytes, AsStream(stream_));
  if (status != cudaSuccess) Require(status, fmt::format("launching {}", launch.name).c_str());
}

void Gpu::Run(const Graph& graph) {
  Require(cudaGraphLaunch(static_cast<cudaGraphExec_t>(graph.get()), AsStream(stream_)),
          "replaying a graph");
}

Gpu::Graph Gpu::Capture(const std::function<void()>& queue) {
  // NCCL's threads may call the runtime meanwhile.
  Require(cudaStreamBeginCapture(AsStream(stream_), cudaStreamCaptureModeThreadLocal),
          "capturing a graph");
  cudaGraph_t graph = nullptr;
  try {
    queue();
  } catch (...) {
    if (cudaStreamEndCapture(AsStream(stream_), &graph) == cudaSuccess) cudaGraphDestroy(graph);
    throw;
  }
  Require(cudaStreamEndCapture(AsStream(stream_), &graph), "capturing a graph");
  cudaGraphExec_t executable = nullptr;
  const cudaError_t status = cudaGraphInstantiate(&executable, graph, 0);
  cudaGraphDestroy(graph);
  if (status == cudaErrorMemoryAllocation) throw std::bad_alloc();
  Require(status, "instantiating a graph");
  return {executable, [](cudaGraphExec_t done) { cudaGraphExecDestroy(done); }};
}

bool Gpu::IsIdle() {
  const cudaError_t status = cudaStreamQuery(AsStream(stream_));
  if (status == cudaErrorNotReady) return false;
  Require(status, "computing");
  return true;
}

void Gpu::Wait() { Require(cudaStreamSynchronize(AsStream(stream_)), "computing"); }

void Gpu::Require(int status, const char* action) const {
  if (status == cudaSuccess) return;
  const auto error = static_cast<cudaError_t>(status);
  throw RankFault("{} failed while {}: {} ({}).", description_, action, cudaGetErrorString(error),
                  cudaGetErrorName(error));
}

}  // namespace lockstep::cuda
