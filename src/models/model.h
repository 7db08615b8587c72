#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "models/blueprint.h"
#include "models/claims.h"
#include "models/forward_context.h"
#include "models/layer.h"
#include "models/scratch.h"
#include "models/split_linear.h"

namespace lockstep {

// One rank's part of a decoder. Running it changes nothing in it.
struct Model {
  Shard shard;
  // These two may be one, and a drafter may share them.
  TokenMatrix embedding;
  TokenMatrix head;
  std::optional<Vector> embedding_scale;  // It has a factor for each column.
  std::optional<NormWeights> embedding_norm;
  std::shared_ptr<const LayerEmbeddings> layer_embeddings;  // Optional. A drafter may share them.
  std::vector<Layer> layers;                                // At least one.
  NormWeights final_norm;
  std::unique_ptr<Residual> final_residual;  // If set, it takes the place of that norm.
  LogitTransform logits;
  std::optional<Vector> logit_bias;  // It follows that transform, and suppresses tokens.
  RopeTable ropes;
  // These two have an entry for each group of attention layers, as in CacheGroups.
  std::vector<KvShape> kv;
  std::vector<int> windows;
  StateSize state;
  int shared_choices = 0;  // The columns of ForwardContext::chosen.
  int lookback = 0;        // The most tokens before a row's own that a layer reads.

  int hidden() const { return embedding->inputs(); }
  int streams() const { return final_residual ? final_residual->streams : 1; }
  int stream_width() const { return streams() * hidden(); }
  int vocab_size() const { return embedding->outputs(); }
};

// Copies of the residual stream, for a drafter. Of L layers, boundary j < L is the input of layer
// j, boundary L the output of the last, and boundary L + 1 that after the final norm, which a
// model with several streams does not offer.
struct Taps {
  std::span<const int> boundaries;
  Matrix out;  // [rows, boundaries * stream_width]
};

// The most ranks that can each have a query head of their own.
int MaxRanks(const Blueprint& blueprint);

// Loads a model. It only stores what the loader returns, so a SizingLoader can stand in. Throws
// ConfigError.
Model BuildModel(const Blueprint& blueprint, WeightLoader& loader);

// Loads all of a model but its embeddings and what makes its logits.
Model BuildBody(const Blueprint& blueprint, WeightLoader& loader);

// Does the same with a loader for each layer. All of them read the same tensors for the same rank.
Model BuildBody(const Blueprint& blueprint, const std::function<WeightLoader&(int)>& loader_of);

// The module from which BuildModel takes the head. It may be the embedding's.
std::string HeadModule(const Blueprint& blueprint, const WeightLoader& loader);

// The floats of scratch that Forward takes for each row, at most.
std::int64_t ScratchWidth(const Model& model);

// Records every row in `memory`, and writes to `features`, [wanted, hidden], the residual stream
// after the final norm.
void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features, const Taps& taps = {});

// Writes to `logits`, [rows, vocabulary], those of each row of `features`.
void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits);

// Advances recurrent states through drafts of the last Forward. The spans' rows count its drafts.
void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory);

}  // namespace lockstep
