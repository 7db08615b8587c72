#include "executor/device.h"

#include "base/system.h"
#include "ops/cpu/cpu_ops.h"
#include "parallel/gloo_communicator.h"

namespace lockstep {

Device OpenDevice(const ExecutorOptions& options, DType dtype, const RankGroup& ranks) {
  return {.name = "cpu",
          .ops = cpu::CreateCpuOps({.threads = options.threads ? *options.threads : UsableCores(),
                                    .isa = options.isa ? *options.isa : cpu::ChooseIsa(),
                                    .dtype = dtype}),
          .communicator = ranks.size > 1 ? ConnectGloo(ranks) : nullptr,
          .shares_memory = true};
}

}  // namespace lockstep
