#include "models/layer_embedding.h"

#include <array>
#include <cmath>
#include <numbers>

namespace lockstep {

void LayerEmbeddings::Compute(Ops& ops, std::span<const TokenId> tokens, Matrix x, Scratch scratch,
                              Matrix out) const {
  Embed(ops, *table, tokens, scratch, out);
  ops.Map({.outer = std::sqrt(static_cast<float>(width()))}, out);
  const Matrix projected = scratch.Take(out.rows, out.cols);
  Project(ops, projection, x, projected);
  Normalize(ops, norm, projected, projected);
  ops.Add(projected, out);
  ops.Map({.outer = std::numbers::sqrt2_v<float> / 2}, out);
}

LayerEmbeddings LoadLayerEmbeddings(WeightLoader& loader, const std::string& prefix, int layers,
                                    int hidden, const LayerEmbeddingOptions& options,
                                    const NormOptions& norm) {
  const int columns = layers * options.width;
  LayerEmbeddings w{
      LoadTokenMatrix(loader, prefix + "embed_tokens_per_layer", options.tokens, columns,
                      WeightRole::kTable),
      LoadSplitLinear(loader, prefix + "per_layer_model_projection", columns, hidden, false),
      LoadNorm(loader, prefix + "per_layer_projection_norm", options.width, norm)};
  // Dividing a norm's input by sqrt(hidden) is the same as multiplying its epsilon by hidden.
  w.norm.epsilon *= static_cast<float>(hidden);
  return w;
}

std::int64_t EmbeddingGate::ScratchWidth() const {
  return Scratch::Width(gate.outputs()) + Scratch::Width(projection.outputs());
}

void EmbeddingGate::Add(Ops& ops, Matrix embedding, Scratch scratch, Matrix x) const {
  const Matrix gated = scratch.Take(x.rows, gate.outputs());
  ops.Linear(x, std::array{gate.Into(gated)});
  ops.Glu(activation, gated, embedding, gated);
  const Matrix y = scratch.Take(x.rows, x.cols);
  ops.Linear(gated, std::array{projection.Into(y)});
  Normalize(ops, norm, y, y);
  ops.Add(y, x);
}

EmbeddingGate LoadEmbeddingGate(WeightLoader& loader, const std::string& layer, int hidden,
                                const LayerEmbeddingOptions& options, const NormOptions& norm) {
  return {
      options.activation,
      LoadLinear(loader, Submodule(layer, "per_layer_input_gate"), options.width, hidden, false),
      LoadLinear(loader, Submodule(layer, "per_layer_projection"), hidden, options.width, false),
      LoadNorm(loader, Submodule(layer, "post_per_layer_input_norm"), hidden, norm)};
}

}  // namespace lockstep
