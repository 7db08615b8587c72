#pragma once

#include <algorithm>
#include <cstdint>

#include "base/thread_pool.h"

namespace lockstep::cpu {

// Calls `body(item, thread)` for each item below `items`. `cost` is one item's work, counted in
// floats that pass through a cheap vector loop. A job too small to repay waking another thread
// stays on this one.
template <typename Body>
void ForEachItem(ThreadPool& pool, int items, std::int64_t cost, const Body& body) {
  constexpr std::int64_t kTaskCost = 8192;
  const std::int64_t most = std::min(items, 8 * pool.size());
  const std::int64_t tasks = std::min(items * cost / kTaskCost + 1, most);
  pool.ParallelFor(static_cast<int>(tasks), [&](std::int64_t task, int thread) {
    const auto end = static_cast<int>(items * (task + 1) / tasks);
    for (auto item = static_cast<int>(items * task / tasks); item < end; ++item) body(item, thread);
  });
}

}  // namespace lockstep::cpu
