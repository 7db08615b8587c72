#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "models/blueprint.h"
#include "models/layer.h"
#include "models/pass.h"
#include "models/rope.h"
#include "models/scratch.h"

namespace lockstep {

// A pre-norm decoder. Running it changes nothing in it.
struct Model {
  std::unique_ptr<Weight> embedding;
  std::unique_ptr<Weight> untied_head;  // Null if the embedding is the head too.
  std::vector<Layer> layers;            // At least one.
  NormWeights final_norm;
  Rope rope;
  // Of one group of attention layers. The block size and the type are the executor's to choose.
  KvShape kv;
  // For each group, how many positions it must keep, or zero for all. The first keeps all.
  std::vector<int> windows;
  StateShape state;  // Has no layers unless some are recurrent.

  int hidden() const { return embedding->inputs(); }
  int vocab_size() const { return embedding->outputs(); }
  const Weight& head() const { return untied_head ? *untied_head : *embedding; }
};

// Only stores what the loader returns, so that a SizingLoader can stand in. Throws ConfigError.
Model BuildModel(const Blueprint& blueprint, WeightLoader& loader);

// The floats of scratch that Forward takes for each row, at most.
std::int64_t ScratchWidth(const Model& model);

// Records every row in `memory`, and writes to `features`, [wanted, hidden], the residual stream
// after the final norm.
void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features);

// Advances recurrent states through drafts of the last Forward. The spans' rows count its drafts.
void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory);

// `logits` is [rows, vocabulary].
void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits);

}  // namespace lockstep
