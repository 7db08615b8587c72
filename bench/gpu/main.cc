// gpu_bench [SHAPE]: steps of a dense model with random weights on the first GPU, against its
// memory bandwidth, and prefill's products beside cuBLAS's.

#include <dlfcn.h>

#include <array>
#include <cstdio>
#include <exception>
#include <memory>
#include <string>
#include <vector>

#include <cuda_runtime_api.h>
#include <library_types.h>

#include "base/error.h"
#include "executor/local_executor.h"
#include "ops/cuda/cuda_ops.h"
#include "ops/cuda/trials.h"
#include "statistics.h"

namespace lockstep::bench {
namespace {

constexpr int kRounds = 30;
constexpr int kContext = 256;
constexpr int kPrefill = 2048;
constexpr int kStreams = 40;
constexpr int kBlockSize = 16;

void Require(cudaError_t status) {
  if (status != cudaSuccess) throw Error("CUDA failed: {}.", cudaGetErrorString(status));
}

// The data sheet's figure: two transfers a cycle.
double PeakBytesPerSecond() {
  int kilohertz = 0;
  int bits = 0;
  Require(cudaDeviceGetAttribute(&kilohertz, cudaDevAttrMemoryClockRate, 0));
  Require(cudaDeviceGetAttribute(&bits, cudaDevAttrGlobalMemoryBusWidth, 0));
  return 2e3 * kilohertz * bits / 8;
}

class Stepper {
 public:
  Stepper(const std::string& shape, Quantization quantization)
      : executor_(CreateLocalExecutor(shape, {.quantization = quantization,
                                              .dummy_weights = true,
                                              .device = DeviceChoice::kCuda,
                                              .max_model_len = kPrefill,
                                              .blocks = kStreams * kStreamBlocks})),
        blocks_(kStreams * kStreamBlocks) {
    for (int i = 0; i < Count(blocks_); ++i) blocks_[i] = BlockId{i};
    for (int stream = 0; stream < kStreams; ++stream) {
      executor_->Run({.entries = {Entry(stream, 0, kContext, 0)}});
    }
  }

  const ExecutorInfo& info() const { return executor_->info(); }

  // These give seconds. A prompt runs on through the other streams' blocks.
  double Prefill() { return Time({.entries = {Entry(0, 0, kPrefill, 0)}}); }
  double Decode(int streams, int rows) {
    Batch batch;
    for (int i = 0; i < streams; ++i) batch.entries.push_back(Entry(i, kContext, rows, rows - 1));
    return Time(batch);
  }

 private:
  static constexpr int kStreamBlocks = kContext / kBlockSize + 1;

  BatchEntry Entry(int stream, int start, int rows, int drafts) const {
    const auto first = blocks_.begin() + stream * kStreamBlocks;
    BatchEntry entry{.start = start,
                     .drafts = drafts,
                     .tables = {BlockTable(first, first + CeilDiv(start + rows, kBlockSize))},
                     .first_sampled_row = rows - drafts - 1,
                     .samples = std::vector<SampleSpec>(drafts + 1)};
    for (int row = 0; row < rows; ++row) {
      entry.tokens.push_back(TokenId{(stream * 7919 + row * 104729) % info().vocab_size});
    }
    return entry;
  }

  double Time(const Batch& batch) {
    return SecondsFor([&] { executor_->Run(batch); });
  }

  std::unique_ptr<Executor> executor_;
  std::vector<BlockId> blocks_;
};

void BenchmarkSteps(const std::string& shape, Quantization quantization, const char* name) {
  Stepper stepper(shape, quantization);
  const double floor =
      static_cast<double>(stepper.info().weights.read_per_token) / PeakBytesPerSecond();
  Series step;
  Series share;
  Series six_rows;
  Series streams;
  // The first two rounds make the graphs.
  for (int round = -2; round < kRounds; ++round) {
    const std::array seconds{stepper.Decode(1, 1), stepper.Decode(1, 6),
                             stepper.Decode(kStreams, 1)};
    if (round < 0) continue;
    step.Add(1e3 * seconds[0]);
    share.Add(100 * floor / seconds[0]);
    six_rows.Add(seconds[1] / seconds[0]);
    streams.Add(seconds[2] / seconds[0]);
  }
  Series prefill;
  for (int round = 0; round < 5; ++round) prefill.Add(kPrefill / stepper.Prefill());

  fmt::print("\nSteps of {} in {}, random weights, after {} tokens\n", shape, name, kContext);
  fmt::print("  step of 1 row, ms                 {}\n", step.Summary(2));
  fmt::print("  weights streamed, % of bandwidth  {}\n", share.Summary(0));
  fmt::print("  6 rows / 1 row                    {}\n", six_rows.Summary(2));
  fmt::print("  {} streams / 1                    {}\n", kStreams, streams.Summary(2));
  fmt::print("  prefill of {}, tokens/s         {}\n", kPrefill, prefill.Summary(0));
}

// Loaded as it is found, since it is ten times larger than a bundle may be.
class Cublas {
 public:
  Cublas() {
    for (const char* name : {"libcublas.so.13", "libcublas.so.12"}) {
      if (library_ == nullptr) library_ = dlopen(name, RTLD_NOW);
    }
    if (library_ == nullptr) throw Error("cuBLAS is missing: {}.", dlerror());
    Call("cublasCreate_v2", &handle_);
  }

  // out = x w^T in bfloat16, summed in float32 on tensor cores.
  void Multiply(int rows, int outputs, int inputs, const void* w, const void* x, void* out) const {
    constexpr int kTransposed = 1;
    constexpr int kComputeFloat32 = 68;
    constexpr int kDefaultAlgorithm = -1;
    const float one = 1;
    const float zero = 0;
    Call("cublasGemmEx", handle_, kTransposed, 0, outputs, rows, inputs, &one, w, CUDA_R_16BF,
         inputs, x, CUDA_R_16BF, inputs, &zero, out, CUDA_R_16BF, outputs, kComputeFloat32,
         kDefaultAlgorithm);
    Require(cudaDeviceSynchronize());
  }

 private:
  template <typename... Args>
  void Call(const char* name, Args... args) const {
    auto* const function = reinterpret_cast<int (*)(Args...)>(dlsym(library_, name));
    if (function == nullptr || function(args...) != 0) throw Error("{} failed.", name);
  }

  void* library_ = nullptr;
  void* handle_ = nullptr;
};

void BenchmarkProducts(cuda::CudaOps& ops) {
  constexpr int kOutputs = 12288;
  constexpr int kInputs = 4096;
  const Cublas cublas;
  Trial trial(ops);
  const Matrix x = trial.Random(kPrefill, kInputs);
  const Matrix out = trial.Random(kPrefill, kOutputs);
  // Read as bfloat16s, these are random too, and cuBLAS's time does not depend on their size.
  const Matrix their_weights = trial.Random(kOutputs, kInputs / 2);
  fmt::print("\nA product of {} rows, {} inputs and {} outputs: time / cuBLAS's in bfloat16\n",
             kPrefill, kInputs, kOutputs);
  for (const auto& [name, quantization] : {std::pair{"bfloat16", Quantization::kNone},
                                           {"fp8", Quantization::kFp8},
                                           {"int8", Quantization::kInt8},
                                           {"int4", Quantization::kInt4}}) {
    const auto weight =
        cuda::RandomWeight(trial, {.quantization = quantization}, kOutputs, kInputs);
    Series ratio;
    for (int round = -2; round < kRounds; ++round) {
      const auto [ours, theirs] = TimePair(
          round,
          [&] {
            ops.Linear(x, std::array{Projection{.weight = weight.get(), .out = out}});
            ops.Finish();
          },
          [&] {
            cublas.Multiply(kPrefill, kOutputs, kInputs, their_weights.data, x.data, out.data);
          });
      if (round >= 0) ratio.Add(ours / theirs);
    }
    fmt::print("  {:<33} {}\n", name, ratio.Summary(2));
  }
}

}  // namespace
}  // namespace lockstep::bench

int main(int argc, char** argv) try {
  using namespace lockstep;
  const std::string shape = argc > 1 ? argv[1] : "bench/shapes/qwen3-8b";
  const auto ops = cuda::CreateCudaOps({.threads = UsableCores()});
  fmt::print("{}, with a peak bandwidth of {:.0f} GB/s. Medians and quartiles of {} rounds.\n",
             ops->Description(), bench::PeakBytesPerSecond() / 1e9, bench::kRounds);
  bench::BenchmarkSteps(shape, Quantization::kInt4, "int4");
  bench::BenchmarkSteps(shape, Quantization::kNone, "bfloat16");
  bench::BenchmarkProducts(*ops);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
