#pragma once

#include <cstdint>

#include "ops/cuda/kernels/kernel.h"
#include "ops/delta_net.h"

namespace lockstep::cuda {

// A StateSpan for the device.
struct StateRun {
  int first_row;
  int first_prepared;  // Its rows are consecutive among the prepared ones too.
  int rows;
  int kept_rows;  // Those before the first draft.
  int from;       // Or -1.
  int slot;
  int first_snapshot;
  int snapshots;
};

// The three kernels run in this order:
//
//   PrepareDelta   blocks are prepared rows in x, and in y groups of kPrepareWarps queries, keys or
//                  values, with a warp for each
//   AdvanceDelta   a warp for each run in x, value head in y and 32 columns of S in z
//   SaveHistory    blocks are runs in x, and a thread takes a channel
//
// In the tensor cores' arithmetics AdvanceCommonKeys or AdvanceAnyKeys stands for the second. Its
// blocks have kStateWarps warps in x, and take kBlockColumns columns each.
inline constexpr int kPrepareWarps = 4;
inline constexpr int kDeltaChunk = 4;  // Rows that AdvanceDelta fetches at once.

inline constexpr int kColumnLanes = 8;  // They share a column of S, as the recipe says.
inline constexpr int kColumnGroups = kWarp / kColumnLanes;
inline constexpr int kLaneColumns = 2;
inline constexpr int kStateWarps = 4;
inline constexpr int kBlockColumns = kStateWarps * kColumnGroups * kLaneColumns;
inline constexpr int kCommonKeyDim = 128;

struct DeltaArgs {
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  int conv_width;
  // This layer's part of each slot: every head's S, and then the past rows of qkv. S is [key_dim,
  // value_dim] in the portable arithmetic, and transposed in the others.
  float* states;
  std::int64_t slot_floats;

  View qkv;
  View a;
  View b;
  View out;  // Optional.
  const float* conv;
  const float* a_log;
  const float* dt_bias;
  const StateRun* runs;
  int run_count;
  const Snapshot* snapshots;
  const int* run_of_row;  // For each prepared row.
  int rows;
  View prepared;  // The channels after the convolution and the norm, then alphas, then betas.

  constexpr int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
  constexpr float* State(int slot, int head) const {
    return states + slot * slot_floats + head * key_dim * value_dim;
  }
  constexpr float* History(int slot) const { return State(slot, value_heads); }

  // A run stops at its snapshots, at its own slot, and, if it has results, after its drafts. All
  // but that last stop save the state.
  constexpr int Stops(const StateRun& run) const {
    return run.snapshots + (out.data != nullptr ? 2 : 1);
  }
  constexpr Snapshot Stop(const StateRun& run, int i) const {
    if (i < run.snapshots) return snapshots[run.first_snapshot + i];
    return {i == run.snapshots ? run.kept_rows : run.rows, run.slot};
  }

  // The shared memory that a launch of AdvanceDelta adds: its columns of S, and a chunk's keys and
  // queries.
  constexpr int key_quads() const { return CeilDiv(key_dim, 4); }
  constexpr int advance_bytes() const { return 16 * key_quads() * (kWarp + 2 * kDeltaChunk + 1); }
};

extern const Kernel<DeltaArgs> kPrepareDelta;
extern const Kernel<DeltaArgs> kAdvanceDelta;
extern const Kernel<DeltaArgs> kAdvanceCommonKeys;  // Only for kCommonKeyDim.
extern const Kernel<DeltaArgs> kAdvanceAnyKeys;
extern const Kernel<DeltaArgs> kSaveHistory;

}  // namespace lockstep::cuda
