#pragma once

#include <vector>

#include "base/ids.h"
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
};

// What a model keeps from one batch to the next. Borrowed.
struct ModelMemory {
  KvCache* cache = nullptr;
  // These are empty unless the model has recurrent layers.
  StatePool* states = nullptr;
  Matrix draft_log;  // For each draft, its inputs to every recurrence.
};

// What all layers share while one batch runs.
struct Pass {
  Ops& ops;
  const ModelInput& input;
  ModelMemory memory;
  Matrix angles;  // From Ops::RopeAngles.
};

}  // namespace lockstep
