#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <fstream>
#include <map>
#include <memory>
#include <mutex>
#include <sstream>
#include <thread>
#include <utility>
#include <vector>

#include <cuda_runtime.h>

#include "cuda/emulation/machine.h"
#include "cuda/emulation/memory.h"
#include "cuda/emulation/nccl.h"

struct EmulatedGraph {
  std::vector<std::function<bool()>> work;
  std::vector<std::shared_ptr<void>> retained;
};

struct EmulatedStream {
  int device;
  std::deque<std::function<bool()>> work;  // Each returns whether it is done.
  EmulatedGraph* capture = nullptr;
};

namespace lockstep::emulation {
namespace {

constexpr int kFaultyGraph = 20;
constexpr std::size_t kDefaultSharedBytes = 48 << 10;
constexpr int kMostSharedBytes = 99 << 10;  // As on sm_86.

std::mutex mutex;  // Over all of the machine.
Arena arena;
std::map<std::pair<int, const void*>, std::size_t> shared_limits;  // By device and kernel.
thread_local int current_device = -1;  // Stricter than CUDA, which would take the first.

// Runs `call` alone, unless the context is ruined.
template <typename Call>
cudaError_t InContext(const Call& call) {
  const std::lock_guard lock(mutex);
  if (TheMachine().fault) return cudaErrorLaunchFailure;
  return call();
}

cudaError_t Push(cudaStream_t stream, std::function<bool()> work) {
  if (stream->device != current_device) return cudaErrorInvalidDevice;
  if (stream->capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  stream->work.push_back(std::move(work));
  return cudaSuccess;
}

bool FitsHardware(const void* entry, dim3 blocks, dim3 threads, std::size_t shared_bytes) {
  const auto limit = shared_limits.find({current_device, entry});
  const auto within = [](unsigned count, unsigned most) { return count >= 1 && count <= most; };
  return within(blocks.x, 0x7FFFFFFF) && within(blocks.y, 65535) && within(blocks.z, 65535) &&
         within(threads.x, 1024) && within(threads.y, 1024) && within(threads.z, 64) &&
         threads.x * threads.y * threads.z <= 1024 &&
         shared_bytes <= (limit != shared_limits.end() ? limit->second : kDefaultSharedBytes);
}

}  // namespace

Machine& TheMachine() {
  static Machine machine = [] {
    Machine first;
    if (const char* file = std::getenv("EMULATED_CARD")) std::ifstream(file) >> first.major;
    return first;
  }();
  return machine;
}

bool Enqueue(void* stream, const void* memory, std::size_t bytes, std::function<bool()> poll) {
  auto* const own = static_cast<cudaStream_t>(stream);
  return cudaSuccess == InContext([&] {
           if (!arena.Holds(own->device, memory, bytes)) return cudaErrorInvalidValue;
           if (own->capture == nullptr) return Push(own, std::move(poll));
           own->capture->work.push_back(std::move(poll));
           return cudaSuccess;
         });
}

bool RetainInGraph(void* stream, std::shared_ptr<void> object) {
  EmulatedGraph* const graph = static_cast<cudaStream_t>(stream)->capture;
  if (graph != nullptr) graph->retained.push_back(std::move(object));
  return graph != nullptr;
}

}  // namespace lockstep::emulation

using namespace lockstep::emulation;

const char* cudaGetErrorName(cudaError_t error) {
  constexpr const char* kNames[] = {"cudaSuccess",
                                    "cudaErrorInvalidValue",
                                    "cudaErrorMemoryAllocation",
                                    "cudaErrorInvalidConfiguration",
                                    "cudaErrorInsufficientDriver",
                                    "cudaErrorNoDevice",
                                    "cudaErrorInvalidDevice",
                                    "cudaErrorNotReady",
                                    "cudaErrorLaunchFailure",
                                    "cudaErrorStreamCaptureUnsupported"};
  return kNames[error];
}

const char* cudaGetErrorString(cudaError_t error) {
  const auto& fault = TheMachine().fault;
  return error == cudaErrorLaunchFailure && fault ? fault->c_str() : cudaGetErrorName(error);
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (!TheMachine().has_driver) return cudaErrorInsufficientDriver;
  *count = TheMachine().gpus;
  if (const char* visible = std::getenv("CUDA_VISIBLE_DEVICES")) {
    // The list ends before the first entry that names no GPU.
    std::istringstream list(visible);
    *count = 0;
    for (int id = 0; list >> id && id >= 0 && id < TheMachine().gpus; list.ignore()) ++*count;
  }
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  int count = 0;
  if (cudaGetDeviceCount(&count) != cudaSuccess || device >= count) return cudaErrorInvalidDevice;
  *properties = {"Emulated GPU", TheMachine().major, 0, 2};
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= TheMachine().gpus) return cudaErrorInvalidDevice;
  static std::once_flag opened;
  std::call_once(opened, [] {
    if (const char* file = std::getenv("EMULATED_CONTEXTS")) {
      std::ofstream(file, std::ios::app) << getpid() << '\n';
    }
  });
  current_device = device;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free, std::size_t* total) {
  return InContext([&] {
    *total = TheMachine().memory_bytes;
    *free = *total - TheMachine().foreign_bytes - arena.BytesOn(current_device);
    return current_device < 0 ? cudaErrorInvalidDevice : cudaSuccess;
  });
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  std::size_t free = 0;
  std::size_t total = 0;
  if (const cudaError_t status = cudaMemGetInfo(&free, &total)) return status;
  if (bytes > free) return cudaErrorMemoryAllocation;
  return InContext([&] {
    *memory = arena.Allocate(current_device, bytes);
    return cudaSuccess;
  });
}

cudaError_t cudaMallocHost(void** memory, std::size_t bytes) {
  *memory = std::aligned_alloc(256, (bytes + 255) / 256 * 256);
  return *memory != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* memory) {
  const std::lock_guard lock(mutex);
  return memory == nullptr || arena.Free(memory) ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaFreeHost(void* memory) {
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  return InContext([&] {
    *stream = new EmulatedStream{current_device};
    return cudaSuccess;
  });
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  const cudaError_t status = InContext([&] {
    if (stream->capture != nullptr) return cudaErrorStreamCaptureUnsupported;
    if (stream->work.empty()) return cudaSuccess;
    const Arena::Window window(arena);
    for (; !stream->work.empty(); stream->work.pop_front()) {
      if (!stream->work.front()()) return cudaErrorNotReady;
      if (TheMachine().fault) return cudaErrorLaunchFailure;
    }
    return cudaSuccess;
  });
  if (status == cudaErrorNotReady) std::this_thread::sleep_for(std::chrono::microseconds(200));
  return status;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  cudaError_t status = cudaErrorNotReady;
  while (status == cudaErrorNotReady) status = cudaStreamQuery(stream);
  const std::lock_guard lock(mutex);
  ++TheMachine().waits;
  return status;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  return InContext([&] {
    const bool down = kind == cudaMemcpyDeviceToHost;
    if (!arena.Holds(stream->device, down ? from : to, bytes) || arena.Contains(down ? to : from)) {
      return cudaErrorInvalidValue;
    }
    if (down) TheMachine().downloaded_bytes += static_cast<std::int64_t>(bytes);
    return Push(stream, [=] {
      std::memcpy(to, from, bytes);
      return true;
    });
  });
}

cudaError_t cudaFuncSetAttribute(const void* entry, cudaFuncAttribute /*attribute*/, int value) {
  return InContext([&] {
    if (value < 0 || value > kMostSharedBytes) return cudaErrorInvalidValue;
    shared_limits[{current_device, entry}] = value;
    return cudaSuccess;
  });
}

cudaError_t cudaLaunchKernel(const void* entry, dim3 blocks, dim3 threads, void** parameters,
                             std::size_t shared_bytes, cudaStream_t stream) {
  return InContext([&] {
    if (!FitsHardware(entry, blocks, threads, shared_bytes)) return cudaErrorInvalidConfiguration;
    const void* const args = *static_cast<const void**>(parameters[0]);
    const auto work = [=] {
      Machine& machine = TheMachine();
      const auto substitute = machine.substitutes.find(entry);
      auto* const kernel = reinterpret_cast<void (*)(const void*)>(const_cast<void*>(entry));
      machine.fault = RunGrid(blocks, threads, shared_bytes, [&] {
        substitute != machine.substitutes.end() ? substitute->second(args) : kernel(args);
      });
      return true;
    };
    if (stream->capture != nullptr) {
      stream->capture->work.emplace_back(work);
      return cudaSuccess;
    }
    ++TheMachine().launches;
    return Push(stream, work);
  });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  if (stream->capture != nullptr) return cudaErrorStreamCaptureUnsupported;
  stream->capture = new EmulatedGraph;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = std::exchange(stream->capture, nullptr);
  return *graph != nullptr ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  std::size_t free = 0;
  std::size_t total = 0;
  if (const cudaError_t status = cudaMemGetInfo(&free, &total)) return status;
  if (free == 0) return cudaErrorMemoryAllocation;
  *executable = new EmulatedGraph(*graph);
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return InContext([&] {
    const char* const token = std::getenv("EMULATED_FAULT");
    if (++TheMachine().graph_launches >= kFaultyGraph && token != nullptr && unlink(token) == 0) {
      TheMachine().fault = "an illegal memory access was encountered";
    }
    for (const auto& work : executable->work) {
      if (const cudaError_t status = Push(stream, work)) return status;
    }
    return cudaSuccess;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return cudaGraphDestroy(executable);
}
