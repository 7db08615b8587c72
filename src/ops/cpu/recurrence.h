#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/thread_pool.h"
#include "ops/causal_conv.h"
#include "ops/cpu/kernels/kernels.h"
#include "ops/cpu/pages.h"
#include "ops/delta_net.h"
#include "ops/selective_scan.h"

namespace lockstep::cpu {

// The operations that keep a state for each sequence. A task takes one head, or some channels of a
// convolution, through all the rows of one span, so their state comes from memory once and then
// stays in the cache. One thread at a time. `pool` must outlive this object.
class Recurrence {
 public:
  Recurrence(ThreadPool& pool, const RecurrenceKernels& kernels);

  void DeltaNet(const DeltaNetInput& input, std::span<const StateSpan> sequences,
                const DeltaNetSpec& spec, Matrix states, std::optional<Matrix> out);
  void CausalConv(Matrix x, std::span<const StateSpan> sequences, const CausalConvSpec& spec,
                  Matrix states, std::optional<Matrix> out);
  void SelectiveScan(const ScanInput& input, std::span<const StateSpan> sequences,
                     const ScanSpec& spec, Matrix states, std::optional<Matrix> out);

 private:
  // Calls `body(span, part, scratch)` for each of `parts` of every span. `row_work` counts the
  // floats that one row passes over in all parts.
  template <typename Body>
  void ForEachPart(std::span<const StateSpan> sequences, int parts, int row_work, const Body& body);

  ThreadPool& pool_;
  const RecurrenceKernels& kernels_;
  Pages scratch_;  // A part for each thread.
  std::vector<const StateSpan*> longest_first_;
};

}  // namespace lockstep::cpu
