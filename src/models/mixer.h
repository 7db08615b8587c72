#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "models/forward_context.h"
#include "models/scratch.h"
#include "models/split_linear.h"

// A mixer claims what it needs of the things that all layers share. It sets the first part of each
// claim as it loads, and models/claims.h assigns the rest once all layers are known.
namespace lockstep {

// The angles of a rotary embedding.
struct RopeClaim {
  RopeSpec spec;

  int first_column = 0;  // Of ForwardContext::angles.

  Matrix Angles(const ForwardContext& context) const {
    return context.angles.Cols(first_column, spec.angles());
  }
};

// A layer of the KV cache.
struct KvClaim {
  KvShape shape;              // It has this rank's heads, and no layers.
  int all_kv_heads = 0;       // Those of all ranks, each counted once.
  std::optional<int> window;  // As in AttentionSpec.
  int shared_choices = 0;     // The columns of ForwardContext::chosen that its indexer writes.

  int group = 0;
  int layer = 0;           // The index among the layers of that group.
  int index_layer = 0;     // And among its indexers, if `shape.index` has a `dim`.
  int first_position = 0;  // As in AttentionSpec.
};

// Recurrent state, and room to log each draft's inputs until it is accepted or rejected.
struct StateClaim {
  int state_floats = 0;   // For each sequence.
  int input_floats = 0;   // For each draft.
  int replay_floats = 0;  // The scratch that replaying a draft takes.

  std::int64_t first_state_float = 0;
  int first_log_column = 0;

  // Returns [slots, state_floats]. Each row starts on a cache line.
  Matrix States(const ModelMemory& memory) const {
    return memory.states->Columns(first_state_float, state_floats);
  }

  // Returns [drafts, input_floats].
  Matrix Log(const ModelMemory& memory) const {
    return memory.draft_log.Cols(first_log_column, input_floats);
  }

  // Returns [drafts, replay_floats]. All layers share it, at the start of the log's rows.
  Matrix ReplayScratch(const ModelMemory& memory) const {
    return memory.draft_log.Cols(0, replay_floats);
  }

  // Copies the rows of `inputs` that are drafts to the log.
  void LogDrafts(const ForwardContext& context, Matrix inputs) const {
    const std::vector<int>& drafts = context.input.drafts;
    if (drafts.empty()) return;
    context.ops.GatherRows(inputs, drafts, Log(context.memory).Rows(0, Count(drafts)));
  }
};

// The part of a layer that carries information between positions, and so keeps memory: attention,
// or a recurrence. It has this rank's heads. Running it changes nothing in it.
struct Mixer {
  virtual ~Mixer() = default;

  // The floats of scratch that Mix takes for each row.
  virtual std::int64_t ScratchWidth() const = 0;

  // Records the rows of `h` in the model's memory, and writes the results of this rank's heads to
  // `out`, [rows, results.local().count]. Both may be operands. Recurrent state advances only up to
  // each sequence's first draft, and the drafts are logged.
  virtual void Mix(const ForwardContext& context, Matrix h, Scratch scratch, Matrix out) const = 0;

  // Records the rows of `h` without mixing, since nothing needs their result. Only attention can.
  virtual void Store(const ForwardContext& /*context*/, Matrix /*h*/, Scratch /*scratch*/) const {
    CHECK(false, "this mixer cannot store rows without mixing them");
  }

  // Advances recurrent state through drafts that Mix logged. The spans' rows are those of the log.
  virtual void ReplayDrafts(Ops& /*ops*/, std::span<const StateSpan> /*spans*/,
                            const ModelMemory& /*memory*/) const {}

  Split results;       // How the heads' results are divided among the ranks.
  SplitLinear output;  // Projects those of all heads onto the residual stream.

  std::optional<RopeClaim> rope;
  std::optional<RopeClaim> query_rope;  // It is set if the queries have angles of their own.
  std::optional<KvClaim> kv;
  std::optional<StateClaim> state;
};

}  // namespace lockstep
