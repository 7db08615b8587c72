#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <variant>

#include "models/attention.h"
#include "models/delta_net.h"
#include "models/layer_parts.h"
#include "models/mlp.h"
#include "models/moe.h"
#include "models/pass.h"
#include "models/scratch.h"
#include "models/split_linear.h"

namespace lockstep {

// All that a config says about one layer.
struct LayerOptions {
  int hidden = 0;
  NormOptions norm;
  std::variant<AttentionOptions, DeltaNetOptions> mixer;
  std::variant<MlpOptions, MoeOptions> feed_forward;
};

// The part of a layer that carries information between positions, and so keeps state. Each kind
// has a Mix() and a ScratchWidth(), and `results` says which columns this rank's heads give.
using Mixer = std::variant<AttentionWeights, DeltaNetWeights>;

// The part that works on each row by itself. Each kind has an AddFeedForward() and a
// ScratchWidth().
using FeedForward = std::variant<MlpWeights, MoeWeights>;

// x += Out(Mix(Norm(x))), then x += FeedForward(Norm(x)). Several ranks exchange four times: the
// heads' results, x, the feed-forward's activations, and x again.
struct Layer {
  NormWeights mixer_norm;
  Mixer mixer;
  SplitLinear mixer_out;
  NormWeights feed_forward_norm;
  FeedForward feed_forward;
};

// `module` is a name like "model.layers.3". Throws ConfigError.
Layer LoadLayer(WeightLoader& loader, const std::string& module, const LayerOptions& options);

// The floats of scratch that any function below takes for each row, at most.
std::int64_t ScratchWidth(const Layer& layer);
std::int64_t ScratchWidth(std::span<const Layer> layers);

// `x` is the residual stream, [rows, hidden], updated in place.
void RunLayer(const Pass& pass, const Layer& layer, Scratch scratch, Matrix x);

// Writes the input's wanted rows of the same result to `out`. No layer follows, so the other rows
// are done once the mixer has seen them.
void RunLastLayer(const Pass& pass, const Layer& layer, Matrix x, Scratch scratch, Matrix out);

// The halves of those two, for a caller that has an input `h` of its own for the mixer. `mixed` is
// [rows, mixer_out.inputs()], and until the second half has only this rank's columns.
void StartLayer(const Pass& pass, const Layer& layer, Matrix h, Scratch scratch, Matrix mixed);
void FinishLayer(Ops& ops, const Layer& layer, Matrix mixed, Scratch scratch, Matrix x);
void FinishLastLayer(const Pass& pass, const Layer& layer, Matrix mixed, Matrix x, Scratch scratch,
                     Matrix out);

}  // namespace lockstep
