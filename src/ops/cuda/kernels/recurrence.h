#pragma once

#include <cstdint>

#include "ops/causal_conv.h"
#include "ops/cuda/kernels/kernel.h"
#include "ops/delta_net.h"
#include "ops/selective_scan.h"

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

// Gated DeltaNet runs three kernels in this order:
//
//   PrepareDelta   blocks are prepared rows in x, and in y groups of kPrepareWarps queries, keys or
//                  values, with a warp for each
//   AdvanceDelta   a warp for each run in x, value head in y and 32 columns of S in z
//   SaveHistory    blocks are runs in x, and a thread takes a channel
//
// In the tensor cores' arithmetics AdvanceCommonKeys or AdvanceAnyKeys stands for the second. Its
// blocks have kStateWarps warps in x, and take kBlockColumns columns each.
//
// A selective scan runs PrepareScan, and then in every arithmetic ScanCommonStates or
// ScanAnyStates, with those same blocks. A convolution runs ConvolveRuns and SaveHistory. The
// blocks of PrepareScan and ConvolveRuns are prepared rows in x, and a thread takes a column.
inline constexpr int kPrepareWarps = 4;
inline constexpr int kDeltaChunk = 4;  // Rows that AdvanceDelta fetches at once.

inline constexpr int kColumnLanes = 8;  // They share a column of S, as the recipe says.
inline constexpr int kColumnGroups = kWarp / kColumnLanes;
inline constexpr int kLaneColumns = 2;
inline constexpr int kStateWarps = 4;
inline constexpr int kBlockColumns = kStateWarps * kColumnGroups * kLaneColumns;
inline constexpr int kCommonKeyDim = 128;

// The runs of one launch.
struct StateRuns {
  const StateRun* runs;
  int run_count;
  const Snapshot* snapshots;
  const int* run_of_row;  // For each prepared row.
  int rows;
  View out;  // Optional.

  // A run stops at its snapshots, at its own slot, and, if it has results, after its drafts. All
  // but that last stop save the state.
  constexpr int Stops(const StateRun& run) const {
    return run.snapshots + (out.data != nullptr ? 2 : 1);
  }
  constexpr Snapshot Stop(const StateRun& run, int i) const {
    if (i < run.snapshots) return snapshots[run.first_snapshot + i];
    return {i == run.snapshots ? run.kept_rows : run.rows, run.slot};
  }
};

struct Convolution {
  CausalConvShape shape;
  View x;
  const float* taps;
  const float* bias;  // Optional.
  bool silu;
  View history;  // For each slot, [past rows, channels].
};

struct ConvArgs : StateRuns {
  Convolution conv;
};

// The heads of either recurrence, in Gated DeltaNet's words. A scan's c is the query, its b the
// key, its x the value and its step beta.
struct HeadArgs {
  int key_heads;
  int value_heads;
  int key_dim;
  int value_dim;
  // Every head's S in each slot. AdvanceDelta keeps it as [key_dim, value_dim], and the other
  // kernels transposed.
  View states;
  const float* skip;  // Only a scan has it.

  constexpr int channels() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
  constexpr int prepared_width() const { return channels() + 2 * value_heads; }
  constexpr float* State(int slot, int head) const {
    return states.Row(slot) + head * key_dim * value_dim;
  }

  // The shared memory that a launch of AdvanceDelta adds: its columns of S, and a chunk's keys and
  // queries.
  constexpr int key_quads() const { return CeilDiv(key_dim, 4); }
  constexpr int advance_bytes() const { return 16 * key_quads() * (kWarp + 2 * kDeltaChunk + 1); }
};

struct AdvanceArgs : StateRuns, HeadArgs {
  View prepared;  // All queries, keys, values, alphas and betas.
};

struct DeltaArgs : AdvanceArgs {
  Convolution conv;
  View a;
  View b;
  const float* a_log;
  const float* dt_bias;
};

struct ScanArgs : AdvanceArgs {
  View x;
  View b;
  View c;
  View dt;
  const float* a_log;
  const float* dt_bias;
  StepLimits limits;
};

extern const Kernel<DeltaArgs> kPrepareDelta;
extern const Kernel<AdvanceArgs> kAdvanceDelta;
extern const Kernel<AdvanceArgs> kAdvanceCommonKeys;  // Only for kCommonKeyDim.
extern const Kernel<AdvanceArgs> kAdvanceAnyKeys;
extern const Kernel<ScanArgs> kPrepareScan;
extern const Kernel<AdvanceArgs> kScanCommonStates;  // Only for kCommonKeyDim.
extern const Kernel<AdvanceArgs> kScanAnyStates;
extern const Kernel<ConvArgs> kConvolveRuns;
extern const Kernel<ConvArgs> kSaveHistory;

}  // namespace lockstep::cuda
