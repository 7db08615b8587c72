#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ops/cuda/kernels/mma_attention.h"
#include "ops/kv_cache.h"

namespace lockstep::cuda {

// How a batch's attention is divided among the blocks of AttendTiles. It changes no bit.
struct AttentionSchedule {
  std::vector<AttentionTask> tasks;  // The longest come first.
  std::vector<SplitRow> split_rows;
  int records = 0;
  // Bounds for the grids. They depend on the numbers of rows, and on no context's length.
  int most_tasks = 0;
  int most_split_rows = 0;
};

struct AttentionRoom {
  int multiprocessors;
  int columns;           // Blocks for each task.
  std::int64_t records;  // The most that there is memory for.
};

// `origins` has each sequence's place in the block tables. A sequence is split by segments if it is
// long, there is room for its records, and it has few rows or the batch would leave the GPU idle.
AttentionSchedule ScheduleAttention(std::span<const SequenceSpan> sequences,
                                    std::span<const int> origins, const Sight& sight,
                                    const AttentionRoom& room);

}  // namespace lockstep::cuda
