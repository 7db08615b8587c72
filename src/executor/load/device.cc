#include "executor/load/device.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "executor/load/device_choice.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "parallel/exchange.h"
#include "parallel/gloo_communicator.h"
#include "parallel/nccl_communicator.h"

namespace lockstep {
namespace {

// These are estimates. The portable kernel for few rows takes 8 in one pass over the weights, and
// tensor cores multiply at least 32 rows by weights of 4 bits in the time that those take to
// arrive.
constexpr int kPortableGpuHiddenRows = 8;
constexpr int kTensorCoreHiddenRows = 32;

void RequireOneKind(const std::string& name, const RankGroup& ranks) {
  if (ranks.size == 1) return;
  const std::vector<std::string> names = ranks.exchange(name);
  if (std::ranges::count(names, name) == ranks.size) return;
  throw ConfigError(
      "Some ranks would compute on GPUs and some on CPUs. Give all the same --device.");
}

// Cards of different generations can share a host, so only their probes can tell.
void RequireOneArithmetic(const Ops& ops, const RankGroup& ranks) {
  if (ranks.size == 1) return;
  const std::vector<std::string> names = ranks.exchange(NameOf(ops.arithmetic()));
  const auto other =
      std::ranges::find_if(names, [&](const auto& name) { return name != names[0]; });
  if (other == names.end()) return;
  throw ConfigError(
      "Rank 0 computes in the {} arithmetic and rank {} in the {} arithmetic, whose bits differ. "
      "Give all ranks GPUs of one kind, or use --numerics portable.",
      names[0], other - names.begin(), *other);
}

BatchLimits LeastDefaults(const Ops& gpu, const RankGroup& ranks) {
  BatchLimits least = DefaultBatchLimits(gpu.Description(), gpu.Memory().total);
  for (const auto& [tokens, sequences] :
       Exchange(ranks, std::array<std::int64_t, 2>{least.tokens, least.sequences})) {
    least = {std::min(least.tokens, static_cast<int>(tokens)),
             std::min(least.sequences, static_cast<int>(sequences))};
  }
  return least;
}

// Float32 is too wide for tensor cores.
std::optional<Arithmetic> WantedArithmetic(const ExecutorOptions& options, DType dtype) {
  return dtype == DType::kFloat32 ? Arithmetic::kPortable : options.arithmetic;
}

Device OpenCpu(const ExecutorOptions& options, DType dtype, const RankGroup& ranks) {
  return {.name = "cpu",
          .ops = cpu::CreateCpuOps(
              {.threads = options.threads.value_or(UsableCores()),
               .isa = options.isa ? *options.isa : cpu::ChooseIsa(),
               .dtype = dtype,
               .arithmetic = WantedArithmetic(options, dtype).value_or(Arithmetic::kPortable)}),
          .communicator = ranks.size > 1 ? ConnectGloo(ranks) : nullptr,
          .shares_memory = true};
}

Device OpenGpu(const ExecutorOptions& options, DType dtype, const RankGroup& ranks) {
  const cuda::CudaOptions chosen{.index = ranks.local_rank,
                                 .dtype = dtype,
                                 .arithmetic = WantedArithmetic(options, dtype),
                                 .graphs = options.cuda_graphs,
                                 .threads = options.threads.value_or(UsableCores())};
  if (ranks.rank == 0) {
    LogWarning(
        "The CUDA back end has not yet run on hardware, only under emulation. Each kernel that the "
        "model needs is now compared with its scalar recipe. CUDA graphs are {}.",
        chosen.graphs ? "on" : "off");
  }
  std::unique_ptr<cuda::CudaOps> ops = cuda::CreateCudaOps(chosen);
  const BatchLimits batch = LeastDefaults(*ops, ranks);
  const bool portable = ops->arithmetic() == Arithmetic::kPortable;
  auto communicator = ranks.size > 1 ? ConnectNccl(*ops, ranks) : nullptr;
  return {.name = "cuda",
          .ops = std::move(ops),
          .communicator = std::move(communicator),
          .working_bytes = chosen.working_bytes(),
          .batch = batch,
          .hidden_rows = portable ? kPortableGpuHiddenRows : kTensorCoreHiddenRows};
}

}  // namespace

BatchLimits DefaultBatchLimits(std::string_view gpu, std::int64_t bytes) {
  const std::int64_t gibibytes = bytes >> 30;
  if (gibibytes >= 160) return {.tokens = 16384, .sequences = 1024};
  // The A100 and the GB10 have the memory for larger steps, but too little arithmetic to gain.
  const bool slow = gpu.find("A100") != gpu.npos || gpu.find("sm_121") != gpu.npos;
  return gibibytes >= 70 && !slow ? BatchLimits{.tokens = 8192, .sequences = 1024} : BatchLimits{};
}

Device OpenDevice(const ExecutorOptions& options, DType dtype, const RankGroup& ranks) {
  const int gpus = ChooseGpus(options.device);
  if (gpus > 0 && gpus < ranks.local_size) {
    throw ConfigError(
        "This host has {} ranks, which need a GPU each, but it shows {}. Lower "
        "--tensor-parallel-size, or name more in CUDA_VISIBLE_DEVICES.",
        ranks.local_size, gpus);
  }
  RequireOneKind(gpus > 0 ? "cuda" : "cpu", ranks);
  Device device = gpus > 0 ? OpenGpu(options, dtype, ranks) : OpenCpu(options, dtype, ranks);
  RequireOneArithmetic(*device.ops, ranks);
  return device;
}

}  // namespace lockstep
