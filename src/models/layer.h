#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "models/any_options.h"
#include "models/feed_forward.h"
#include "models/layer_embedding.h"
#include "models/layer_parts.h"
#include "models/mixer.h"
#include "models/residual.h"
#include "models/stream_stage.h"

namespace lockstep {

// The modules of a layer's norms. An empty name means that the layer lacks that norm.
struct NormNames {
  std::string before_mixer = "input_layernorm";
  std::string after_mixer;
  std::string before_feed_forward = "post_attention_layernorm";
  std::string after_feed_forward;
};

// All that a config says about one layer. It may lack either its mixer or its feed-forward network.
struct LayerOptions {
  std::string module;  // Such as "layers.3". The names of its parts' modules follow it.
  int hidden = 0;
  NormOptions norm;
  NormNames norm_names;
  AnyOptions<Mixer> mixer;
  AnyOptions<FeedForward> feed_forward;
  std::optional<float> post_norm_epsilon;  // For the norms after the parts, if it is not `norm`'s.
  float residual_scale = 1;                // Multiplies each part's result, after its norm.
  std::string scalar;  // If not empty, this tensor's one number multiplies the layer's result.
  // If set, the layer ends by adding an embedding of its own. Then every layer does.
  std::optional<LayerEmbeddingOptions> embedding;
  // A model with several residual streams sets these two in every layer.
  AnyOptions<Residual> mixer_residual;
  AnyOptions<Residual> feed_forward_residual;
  AnyOptions<StreamStage> before;  // Optional. It runs ahead of the mixer.
};

// A part whose result is added to the residual stream.
template <typename Part>
struct Sublayer {
  std::optional<NormWeights> norm;       // Applies to its input.
  std::unique_ptr<Part> part;            // Null if the layer lacks it.
  std::optional<NormWeights> post_norm;  // Applies to its result.
  std::unique_ptr<Residual> residual;    // Null if there is one stream.
  float scale = 1;                       // Multiplies its result, after that norm.
};

// Several ranks exchange four times in a layer: the heads' results, the residual stream, the
// feed-forward network's activations, and the stream again.
struct Layer {
  Sublayer<Mixer> mixer;
  Sublayer<FeedForward> feed_forward;
  std::unique_ptr<StreamStage> before;          // Optional.
  std::optional<EmbeddingGate> embedding_gate;  // It follows the feed-forward network.
  float scalar = 1;                             // Multiplies the stream at the end.
};

// `prefix`, such as "model.", goes before the layer's module. Throws ConfigError.
Layer LoadLayer(WeightLoader& loader, const std::string& prefix, const LayerOptions& options);

// The most floats of scratch that RunLayer takes for each row, in any of `layers`.
std::int64_t ScratchWidth(std::span<const Layer> layers, int hidden);

// The first two apply only to a layer that has a mixer.
struct LayerOverrides {
  // If set, the mixer reads this and not the normalised stream, as in a drafter's first layer.
  std::optional<Matrix> mixer_input;
  // If set, only the input's wanted rows go on after the mixer has seen all, and they move here.
  // This saves work in the last layer that mixes rows.
  std::optional<Matrix> wanted;
  // The layer's embedding, if it has a gate for one. It has the rows that reach the layer's end.
  Matrix embedding;
};

// Updates the residual stream `x`, [rows, streams * hidden]. Returns where the stream is
// afterwards: in `x`, or in `overrides.wanted`.
Matrix RunLayer(const ForwardContext& context, const Layer& layer, Scratch scratch, Matrix x,
                const LayerOverrides& overrides = {});

// Records the rows in the layer's attention and does no more, since nothing needs their result.
// `mixer_input` is as in LayerOverrides.
void StoreRows(const ForwardContext& context, const Layer& layer, Scratch scratch, Matrix x,
               std::optional<Matrix> mixer_input);

}  // namespace lockstep
