#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "models/layer_parts.h"
#include "models/scratch.h"
#include "models/split_linear.h"

// Per-layer embeddings: every layer gets a narrow embedding of the row's token, and adds it to the
// residual stream through a gate. The loaders throw ConfigError.
namespace lockstep {

struct LayerEmbeddingOptions {
  int tokens = 0;  // The rows of the table.
  int width = 0;   // Of one layer's embedding.
  Activation activation;
};

// The embeddings of all layers, side by side. x is the input of the first layer:
//
//   e = (sqrt(width) Table(token) + Norm(Projection(x) / sqrt(hidden))) / sqrt(2)
struct LayerEmbeddings {
  int width() const { return norm.gain.size; }
  int columns() const { return table->inputs(); }

  // `out` is [rows, columns]. It takes as much scratch as that has room.
  void Compute(Ops& ops, std::span<const TokenId> tokens, Matrix x, Scratch scratch,
               Matrix out) const;

  TokenMatrix table;
  SplitLinear projection;
  NormWeights norm;
};

// `prefix` is that of the layers' modules.
LayerEmbeddings LoadLayerEmbeddings(WeightLoader& loader, const std::string& prefix, int layers,
                                    int hidden, const LayerEmbeddingOptions& options,
                                    const NormOptions& norm);

// One layer's use of its embedding e: x += Norm(Projection(Activation(Gate(x), e))). Every rank has
// the whole of it, since it is small and would cost two exchanges.
struct EmbeddingGate {
  std::int64_t ScratchWidth() const;
  void Add(Ops& ops, Matrix embedding, Scratch scratch, Matrix x) const;

  Activation activation;
  LinearWeights gate;
  LinearWeights projection;
  NormWeights norm;
};

EmbeddingGate LoadEmbeddingGate(WeightLoader& loader, const std::string& layer, int hidden,
                                const LayerEmbeddingOptions& options, const NormOptions& norm);

}  // namespace lockstep
