#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "models/blueprint.h"
#include "models/layer.h"
#include "models/pass.h"
#include "models/rope.h"
#include "models/scratch.h"
#include "models/split_linear.h"

namespace lockstep {

// One rank's share of a pre-norm decoder. Running it changes nothing in it.
struct Model {
  Shard shard;
  // These two may be one, and a drafter may share them.
  TokenMatrix embedding;
  TokenMatrix head;
  std::vector<Layer> layers;  // At least one.
  NormWeights final_norm;
  Rope rope;
  // Of one group of attention layers. The type is the loader's, and the executor chooses the block
  // size.
  KvShape kv;
  // For each group, how many positions it must keep, or zero for all. The first keeps all.
  std::vector<int> windows;
  StateShape state;  // Has no layers unless some are recurrent.

  int hidden() const { return embedding->inputs(); }
  int vocab_size() const { return embedding->outputs(); }
};

// Copies of the residual stream, for a drafter. Of L layers, boundary j < L is the input of layer
// j, boundary L the output of the last, and boundary L + 1 that after the final norm.
struct Taps {
  std::span<const int> boundaries;
  Matrix out;  // [rows, boundaries * hidden]
};

// The most ranks that can each have a query head of their own.
int MaxRanks(const Blueprint& blueprint);

// Only stores what the loader returns, so that a SizingLoader can stand in. Throws ConfigError.
Model BuildModel(const Blueprint& blueprint, WeightLoader& loader);

// The same without the embedding and the head.
Model BuildBody(const Blueprint& blueprint, WeightLoader& loader);

// The module from which BuildModel takes the head. It may be the embedding's.
std::string HeadModule(const Blueprint& blueprint, const WeightLoader& loader);

// The floats of scratch that Forward takes for each row, at most.
std::int64_t ScratchWidth(const Model& model);

// Records every row in `memory`, and writes to `features`, [wanted, hidden], the residual stream
// after the final norm.
void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features, const Taps& taps = {});

// Advances recurrent states through drafts of the last Forward. The spans' rows count its drafts.
void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory);

}  // namespace lockstep
