#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/ids.h"
#include "models/state_pool.h"
#include "ops/ops.h"

namespace lockstep {

// A ragged batch, with a row for each token.
struct ModelInput {
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  std::vector<std::vector<SequenceSpan>> sequences;  // For each group of attention layers.
  std::vector<int> wanted;                           // The rows whose features are needed.
  // These are empty unless the model has recurrent layers.
  std::vector<StateSpan> states;
  std::vector<int> drafts;  // The rows that are drafts.
  // For each sequence, the tokens just before its first row: Model::lookback, or all there are.
  std::vector<std::vector<TokenId>> earlier_tokens;
};

// Returns the batch of only the wanted rows, for layers that keep nothing of a row.
ModelInput WantedRowsOf(const ModelInput& input);

// What a model keeps from one batch to the next. All of it is borrowed.
struct ModelMemory {
  std::span<const std::unique_ptr<KvCache>> caches;  // For each group of attention layers.
  // These are empty unless the model has recurrent layers.
  const StatePool* states = nullptr;
  Matrix draft_log;  // For each draft, its inputs to every recurrence.
};

// What all layers share while one batch runs.
struct ForwardContext {
  ForwardContext(Ops& device, const ModelInput& batch, const ModelMemory& kept, Matrix rope_angles);

  Ops& ops;
  const ModelInput& input;
  ModelMemory memory;
  Matrix angles;  // From RopeTable::Angles.
  Matrix chosen;  // The last choice of an indexer that later layers share.
  std::vector<std::unique_ptr<AttentionPlan>> plans;  // For each group of attention layers.
};

}  // namespace lockstep
