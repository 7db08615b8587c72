#include "executor/load/device.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/system.h"
#include "executor/load/device_choice.h"
#include "ops/cpu/cpu_ops.h"
#include "ops/cuda/cuda_ops.h"
#include "parallel/gloo_communicator.h"
#include "parallel/nccl_communicator.h"

namespace lockstep {
namespace {

void RequireOneKind(const std::string& name, const RankGroup& ranks) {
  if (ranks.size == 1) return;
  const std::vector<std::string> names = ranks.exchange(name);
  if (std::ranges::count(names, name) == ranks.size) return;
  throw ConfigError(
      "Some ranks would compute on GPUs and some on CPUs. Give all the same --device.");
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
  const cuda::CudaOptions chosen{
      .index = ranks.local_rank,
      .dtype = dtype,
      .arithmetic = WantedArithmetic(options, dtype).value_or(Arithmetic::kPortable),
      .graphs = options.cuda_graphs,
      .threads = options.threads.value_or(UsableCores())};
  if (ranks.rank == 0) {
    LogWarning(
        "The CUDA back end has not yet run on hardware, only under emulation. Each kernel that the "
        "model needs is now compared with the CPU's recipe. CUDA graphs are {}.",
        chosen.graphs ? "on" : "off");
  }
  std::unique_ptr<cuda::CudaOps> ops = cuda::CreateCudaOps(chosen);
  auto communicator = ranks.size > 1 ? ConnectNccl(*ops, ranks) : nullptr;
  return {.name = "cuda",
          .ops = std::move(ops),
          .communicator = std::move(communicator),
          .working_bytes = chosen.working_bytes()};
}

}  // namespace

Device OpenDevice(const ExecutorOptions& options, DType dtype, const RankGroup& ranks) {
  const int gpus = ChooseGpus(options.device);
  if (gpus > 0 && gpus < ranks.local_size) {
    throw ConfigError(
        "This host has {} ranks, which need a GPU each, but it shows {}. Lower "
        "--tensor-parallel-size, or name more in CUDA_VISIBLE_DEVICES.",
        ranks.local_size, gpus);
  }
  RequireOneKind(gpus > 0 ? "cuda" : "cpu", ranks);
  return gpus > 0 ? OpenGpu(options, dtype, ranks) : OpenCpu(options, dtype, ranks);
}

}  // namespace lockstep
