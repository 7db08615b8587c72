#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <variant>
#include <vector>

#include "base/ids.h"
#include "models/attention.h"
#include "models/layer_parts.h"
#include "models/mlp.h"
#include "models/rope.h"
#include "models/scratch.h"

namespace lockstep {

// The part of a layer that carries information between positions, and so keeps state. Each kind
// has a Mix() and a ScratchWidth().
using Mixer = std::variant<AttentionWeights>;

// The part that works on each row by itself. Each kind has an AddFeedForward() and a
// ScratchWidth().
using FeedForward = std::variant<MlpWeights>;

// x += Out(Mix(Norm(x))), then x += FeedForward(Norm(x)).
struct Layer {
  NormWeights mixer_norm;
  Mixer mixer;
  LinearWeights mixer_out;
  NormWeights feed_forward_norm;
  FeedForward feed_forward;
};

// A pre-norm decoder. Running it changes nothing in it.
struct Model {
  std::unique_ptr<Weight> embedding;
  std::unique_ptr<Weight> untied_head;  // Null if the embedding is the head too.
  std::vector<Layer> layers;            // At least one.
  NormWeights final_norm;
  Rope rope;
  KvShape kv;  // The block size and the type are the executor's to choose.

  int hidden() const { return embedding->inputs(); }
  int vocab_size() const { return embedding->outputs(); }
  const Weight& head() const { return untied_head ? *untied_head : *embedding; }
};

// A ragged batch, with a row for each token.
struct ModelInput {
  std::vector<TokenId> tokens;
  std::vector<int> positions;
  std::vector<SequenceSpan> sequences;
  std::vector<int> wanted;  // The rows whose features are needed.
};

// The floats of scratch that Forward takes for each row, at most.
std::int64_t ScratchWidth(const Model& model);

// Writes every row's keys and values to `cache`, and to `features`, [wanted, hidden], the residual
// stream after the final norm.
void Forward(Ops& ops, const Model& model, const ModelInput& input, KvCache& cache, Scratch scratch,
             Matrix features);

// `logits` is [rows, vocabulary].
void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits);

}  // namespace lockstep
