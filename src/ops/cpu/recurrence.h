#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/pages.h"
#include "ops/delta_net.h"

namespace lockstep::cpu {

// Ops::DeltaNet. A task takes one value head through all the rows of one span, so the head's state
// comes from memory once and then stays in the cache. One thread at a time. `pool` must outlive
// this object.
class Recurrence {
 public:
  Recurrence(ThreadPool& pool, const DeltaKernels& kernels);

  void Run(const DeltaNetInput& input, std::span<const StateSpan> sequences,
           const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out);

 private:
  ThreadPool& pool_;
  const DeltaKernels& kernels_;
  Pages scratch_;  // A part for each thread.
  std::vector<const StateSpan*> longest_first_;
};

}  // namespace lockstep::cpu
