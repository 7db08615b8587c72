#pragma once

#include <memory>
#include <span>
#include <string>

#include "models/layer_parts.h"
#include "models/scratch.h"
#include "parallel/shard.h"

namespace lockstep {

// A matrix whose outputs are divided among the ranks. Each function that runs it takes the whole
// input and leaves every rank with the whole result, for one exchange.
struct SplitLinear {
  LinearWeights local;
  Split split;

  int outputs() const { return split.total(); }
  int inputs() const { return local.inputs(); }
};

SplitLinear LoadSplitLinear(WeightLoader& loader, const std::string& module, int outputs,
                            int inputs, bool has_bias, WeightRole role = WeightRole::kLayer);

// A matrix with a row for each token: an embedding, an output head, or both.
using TokenMatrix = std::shared_ptr<const SplitLinear>;

TokenMatrix LoadTokenMatrix(WeightLoader& loader, const std::string& module, int tokens, int hidden,
                            WeightRole role);

// out = x W^T + bias, and out += that.
void Project(Ops& ops, const SplitLinear& w, Matrix x, Matrix out);
void AddProjection(Ops& ops, const SplitLinear& w, Matrix x, Matrix out);

// out[r] = table[tokens[r]]. Takes as much scratch as `out` has room.
void Embed(Ops& ops, const SplitLinear& table, std::span<const TokenId> tokens, Scratch scratch,
           Matrix out);

}  // namespace lockstep
