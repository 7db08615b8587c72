// The commands that ask about the card itself, and run none of the back end's kernels.

#include <dlfcn.h>

#include <bit>
#include <iostream>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "checkpoint/random_matrix.h"
#include "commands.h"
#include "instruments.h"
#include "ops/cuda/launcher.h"
#include "ops/tensor_core.h"

namespace lockstep::bench {
namespace {

using cuda::DeviceMemory;
using cuda::Launcher;

std::shared_ptr<Launcher> OpenCard() { return std::make_shared<Launcher>(cuda::CudaOptions{}); }

DeviceMemory UploadBytes(Launcher& launcher, std::span<const std::byte> bytes) {
  DeviceMemory memory = launcher.Allocate(bytes.size());
  launcher.Upload(bytes, memory.get());
  return memory;
}

// A card draws more power on random numbers than on zeros, and so runs slower.
DeviceMemory RandomBFloat16s(Launcher& launcher, int rows, int cols) {
  DeviceMemory memory;
  RandomMatrix("", {nullptr, DType::kBFloat16, rows, cols}).read([&](const HostMatrix& matrix) {
    memory = UploadBytes(launcher, {matrix.data, std::size_t{2} * rows * cols});
  });
  return memory;
}

std::vector<Dot> ReadDots(std::istream& in) {
  std::vector<Dot> dots;
  for (std::string kind, type; in >> kind >> type >> std::hex;) {
    Dot& dot = dots.emplace_back(Dot{.float16 = type == "float16"});
    for (std::uint16_t& factor : dot.a) in >> factor;
    for (std::uint16_t& factor : dot.b) in >> factor;
    if (!(in >> dot.accumulator)) throw Error("Line {} is no dot product.", dots.size());
  }
  if (dots.empty()) throw Error("Standard input has no dot product.");
  return dots;
}

// The library is loaded where it is found, since it is many times larger than the kit.
class Cublas {
 public:
  Cublas(const std::string& library, void* stream) : library_(dlopen(library.c_str(), RTLD_NOW)) {
    if (library_ == nullptr) throw Error("cuBLAS did not load: {}.", dlerror());
    Call("cublasCreate_v2", &handle_);
    Call("cublasSetStream_v2", handle_, stream);
  }

  // Queues out = x w^T in bfloat16, summed in float32 on tensor cores.
  void Multiply(int rows, int inputs, int outputs, const void* x, const void* w, void* out) const {
    constexpr int kPlain = 0;
    constexpr int kTransposed = 1;
    constexpr int kBFloat16 = 14;
    constexpr int kComputeFloat32 = 68;
    constexpr int kDefaultAlgorithm = -1;
    const float one = 1;
    const float zero = 0;
    Call("cublasGemmEx", handle_, kTransposed, kPlain, outputs, rows, inputs, &one, w, kBFloat16,
         inputs, x, kBFloat16, inputs, &zero, out, kBFloat16, outputs, kComputeFloat32,
         kDefaultAlgorithm);
  }

 private:
  template <typename... Args>
  void Call(const char* name, Args... args) const {
    auto* const function = reinterpret_cast<int (*)(Args...)>(dlsym(library_, name));
    if (function == nullptr) throw Error("cuBLAS has no {}.", name);
    if (const int status = function(args...)) throw Error("{} gave status {}.", name, status);
  }

  void* library_;
  void* handle_ = nullptr;
};

}  // namespace

void ProbeDots() {
  const std::vector<Dot> dots = ReadDots(std::cin);
  std::vector<DotResult> results(dots.size());
  const auto launcher = OpenCard();
  const DeviceMemory in = UploadBytes(*launcher, std::as_bytes(std::span(dots)));
  const DeviceMemory out = launcher->Allocate(results.size() * sizeof(DotResult));
  launcher->Add(kDots, {{Count(dots)}, {kDotThreads}},
                DotArgs{reinterpret_cast<Dot*>(in.get()), reinterpret_cast<DotResult*>(out.get())});
  launcher->Download(out.get(), std::as_writable_bytes(std::span(results)));

  for (int i = 0; i < Count(dots); ++i) {
    const Dot& dot = dots[i];
    fmt::print("{:08x} {}", results[i].mma,
               results[i].has_wgmma ? fmt::format("{:08x}", results[i].wgmma) : "-");
    for (const recipe::TensorCore& core : recipe::kTensorCores) {
      const float sum = TensorCoreDot(core, dot.float16 ? DType::kFloat16 : DType::kBFloat16, dot.a,
                                      dot.b, std::bit_cast<float>(dot.accumulator));
      fmt::print(" {:08x}", std::bit_cast<std::uint32_t>(sum));
    }
    fmt::print("\n");
  }
}

void TimeChain(Scale scale) {
  const int length = scale == Scale::kTiny ? 4 : 1 << 16;
  const auto launcher = OpenCard();
  const DeviceMemory memory = launcher->Allocate(sizeof(float));
  const ChainArgs args{length, reinterpret_cast<float*>(memory.get())};
  const Timing timing = TimeCalls(
      scale, [&](int) { launcher->Add(kChain, {{1}, {cuda::kWarp}}, args); },
      [&] { launcher->Finish(); });
  float sum = 0;
  launcher->Download(memory.get(), std::as_writable_bytes(std::span(&sum, 1)));
  if (sum != static_cast<float>(kDotLength * length)) {
    throw Error("A chain of {} ones added up to {}.", kDotLength * length, sum);
  }
  Print({.name = "chain", .shape = {{"inputs", kDotLength * length}}, .timing = timing});
}

void TimeCopy(Scale scale) {
  constexpr int kThreads = 256;
  const int side = scale == Scale::kTiny ? 64 : 16384;
  const int bytes = 2 * side * side;
  const auto launcher = OpenCard();
  const DeviceMemory from = RandomBFloat16s(*launcher, side, side);
  const DeviceMemory to = launcher->Allocate(bytes);
  const cuda::Grid grid{{bytes / kStreamBytes / kThreads}, {kThreads}};
  const StreamArgs args{from.get(), to.get()};
  const Timing timing = TimeCalls(
      scale, [&](int) { launcher->Add(kStream, grid, args); }, [&] { launcher->Finish(); });
  Print({.name = "copy", .bytes = 2.0 * bytes, .timing = timing});
}

void TimeCublas(const std::string& library) {
  const auto launcher = OpenCard();
  const Cublas cublas(library, launcher->gpu().stream());
  std::string name;
  for (int rows = 0, inputs = 0, outputs = 0; std::cin >> name >> rows >> inputs >> outputs;) {
    const double bytes = 2.0 * inputs * outputs;
    std::vector<DeviceMemory> weights(CopiesBeyondCache(Scale::kFull, bytes));
    for (DeviceMemory& weight : weights) weight = RandomBFloat16s(*launcher, outputs, inputs);
    const DeviceMemory x = RandomBFloat16s(*launcher, rows, inputs);
    const DeviceMemory out = launcher->Allocate(std::size_t{2} * rows * outputs);
    const Timing timing = TimeCalls(
        Scale::kFull,
        [&](int call) {
          cublas.Multiply(rows, inputs, outputs, x.get(), weights[call % weights.size()].get(),
                          out.get());
        },
        [&] { launcher->gpu().Wait(); });
    // The card is at work while the later calls are queued.
    Print({.name = name,
           .bytes = bytes,
           .flops = bytes * rows,
           .timing = {.device = timing.host + timing.device}});
  }
}

}  // namespace lockstep::bench
