#pragma once

#include <memory>
#include <optional>
#include <string>

#include "models/indexer.h"
#include "models/layer_parts.h"
#include "models/mixer.h"

namespace lockstep {

// Describes multi-head latent attention (DeepSeek V2, arXiv 2405.04434). A position has one latent
// c and one rotated key r, from which head i would make the key [K_i c; r] and the value V_i c.
// Only c and r are cached, and the two matrices are applied on the other side:
//
//   score = (K_i^T q_i) . c + RoPE(p_i) . r     out_i = V_i (the sum over positions of weight * c)
//
// Prefill takes this form too. Making the keys and values would be less work there, but would round
// differently from decoding.
struct LatentAttentionOptions {
  int heads = 0;
  int latent = 0;
  int key_dim = 0;  // The part of a head's key that does not rotate.
  int value_dim = 0;
  std::optional<int> query_latent;         // If set, the queries pass through a norm of this width.
  RopeSpec rope;                           // All of r rotates.
  bool interleaved_rope = true;            // RoPE pairs neighbouring dimensions.
  double scale = 1;                        // Multiplies the scores.
  std::optional<RopeGrowth> query_growth;  // Multiplies the queries.
  NormOptions norm;                        // For both latents.
  bool has_bias = false;                   // For the projections to those, and for the output.
  std::optional<IndexerOptions> indexer;   // It needs a `query_latent`.
  bool reuses_choice = false;        // It sees the keys that the last indexer before it chose.
  std::string module = "self_attn";  // Its name within the layer.

  std::unique_ptr<Mixer> Load(WeightLoader& loader, const std::string& layer, int hidden) const;
};

}  // namespace lockstep
