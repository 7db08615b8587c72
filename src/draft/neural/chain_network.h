#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "draft/neural/neural_drafter.h"
#include "models/blueprint.h"
#include "models/layer.h"

namespace lockstep {

// How a token and the features before it become the input of a chain's first layer.
class ChainEntrance {
 public:
  virtual ~ChainEntrance() = default;

  // `joined` has the embeddings and then the features, and may be overwritten.
  // Writes the residual stream to `x`. Returns the input of the first layer's attention, unless
  // that is the normalised stream.
  virtual std::optional<Matrix> Enter(Ops& ops, Matrix joined, Matrix x) const = 0;
};

// EAGLE, EAGLE-3 and MTP: attention layers that predict the features of the next position.
struct ChainWeights {
  TokenMatrix embedding;
  std::unique_ptr<const ChainEntrance> entrance;
  std::vector<Layer> layers;
  std::optional<NormWeights> final_norm;  // Applies to what is fed back.
  int streams = 1;  // The features are so many times as wide as the embeddings.
};

NeuralDrafter MakeChainDrafter(ChainWeights weights, FeatureWeights features, DraftHead head);

// Loads the layers of `blueprint`. The first is `first_module`: its attention takes `inputs`
// columns, and it has no norm before that. Throws ConfigError.
std::vector<Layer> LoadChainLayers(WeightLoader& loader, const Blueprint& blueprint,
                                   const std::string& first_module, int inputs);

}  // namespace lockstep
