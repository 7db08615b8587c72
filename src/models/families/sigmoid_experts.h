#pragma once

#include <string_view>

#include "checkpoint/config.h"
#include "models/blueprint.h"
#include "models/moe.h"

// The families that took their router from DeepSeek V3 share these functions, which throw
// ConfigError.
namespace lockstep {

inline constexpr int kMaxMtpHeads = 64;

// What sets a family's config apart. A key that is empty here has no effect in that family.
struct SigmoidExpertTraits {
  std::string_view width_key = "moe_intermediate_size";
  std::string_view scale_key = "routed_scaling_factor";
  double default_scale = 1;
  // The shared expert is as wide as so many routed ones. Without a key, the default holds.
  std::string_view shared_count_key = "n_shared_experts";
  int default_shared_count = 1;
  std::string_view normalize_key = "norm_topk_prob";
  bool reads_groups = true;  // Whether `n_group` and `topk_group` have any effect.
  int default_groups = 1;
  int default_top_groups = 1;
  float epsilon = 1e-20F;  // As in RouterSpec.
};

// Reads a mixture with a float32 sigmoid router, a bias for the choice, and a shared expert without
// a gate. Its tensors have DeepSeek's names.
MoeOptions ReadSigmoidExperts(const Config& config, int hidden, const SigmoidExpertTraits& traits);

// Refuses another `scoring_func`, for the families in which vLLM obeys that key.
void RequireSigmoidScores(const Config& config);

// Gives `moe` to the layers that `mlp_layer_types` calls sparse, or without that key to all but the
// first `first_k_dense_replace`. The others get an MLP of `intermediate_size`.
void AddExpertsAfterDenseLayers(const Config& config, const MoeOptions& moe,
                                int default_dense_layers, Blueprint& blueprint);

// Describes the MTP head that DeepSeek V3 stores as one more layer: it is like the last, with
// `moe`. `num_nextn_predict_layers` counts such heads, of which only the first drafts.
void AddMtpAsNextLayer(const Config& config, const MoeOptions& moe, int default_heads,
                       Blueprint& blueprint);

// Skips the `count` layers after the model's last, whose names begin with `prefix`.
void SkipNextLayers(std::string_view prefix, int count, Blueprint& blueprint);

}  // namespace lockstep
