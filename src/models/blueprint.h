#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/config.h"
#include "models/attention.h"
#include "models/layer.h"
#include "models/logit_transform.h"
#include "models/mlp.h"
#include "models/mtp_options.h"
#include "models/rope.h"

// The functions here throw ConfigError.
namespace lockstep {

// The modules of a decoder that belong to no layer.
struct DecoderNames {
  std::string embedding = "embed_tokens";
  std::string embedding_norm = "embed_norm";
  std::string final_norm = "norm";
  std::string head = "lm_head";
};

// All that a config says about a decoder. A family makes one, and BuildModel follows it.
struct Blueprint {
  int vocab_size = 0;
  bool tied_head = false;
  float embedding_scale = 1;          // Multiplies the embeddings, but not a tied head.
  int positions = 0;                  // The longest sequence that the model is meant for.
  std::optional<LongRope> long_rope;  // ChooseRopeForContext may give it to the layers.
  std::vector<LayerOptions>
      layers;  // At least one has attention. They may differ in all but width.
  std::optional<NormOptions> embedding_norm;  // If set, it follows the embedding's scale.
  std::optional<NormOptions> final_norm;      // If unset, it is like the last layer's norms.
  LogitTransform logits;
  std::vector<int> suppressed_tokens;  // The model never chooses these.
  DecoderNames names;
  // If set, it mixes several residual streams into one, in place of the final norm.
  AnyOptions<Residual> final_residual;
  // What the names of all tensors but the head's may begin with, the likeliest first.
  std::vector<std::string> prefixes{"model."};
  std::vector<std::string> skipped;  // The prefixes of tensors that the model does not need.
  std::optional<MtpOptions> mtp;     // Only a drafter loads its tensors, and the model skips them.

  int hidden() const { return layers.front().hidden; }
};

inline constexpr int kMaxLayers = 1024;
inline constexpr std::string_view kSlidingAttention = "sliding_attention";

// What sets a family's attention and norms apart.
struct DecoderTraits {
  bool qkv_bias = false;
  bool out_bias = false;
  bool qk_norm = false;
  bool tied_by_default = false;
  bool zero_centred_norms = false;
  double default_epsilon = 1e-6;
  std::optional<int> default_head_dim;
  RopeDefaults rope;
  // If true, each layer's RoPE remains to be chosen, and no scaling lengthens the context.
  bool rope_by_layer = false;
  std::string_view other_layer_type;  // What `layer_types` may name besides full attention.
  bool indexed_attention = false;     // Whether it may call full attention "indexed_attention".
  bool reads_activation = true;       // Whether `hidden_act` has any effect.
  std::string_view epsilon_key = "rms_norm_eps";
  std::optional<int> layers;  // If set, `num_hidden_layers` has no effect.
};

// Reads a decoder with full attention in every layer, whose feed-forward networks remain to be
// chosen.
Blueprint ReadDecoder(const Config& config, const DecoderTraits& traits);

// Reads the same decoder, with a dense MLP in every layer.
Blueprint ReadDenseDecoder(const Config& config, const DecoderTraits& traits,
                           bool mlp_bias = false);

// Tells for each of `layers` whether `layer_types` gives it full attention. Without that key, the
// last of every `interval` has it.
std::vector<bool> FindFullAttention(const Config& config, int layers, int interval);

// Reads `sliding_window`, for which null means none. A window that spans all `positions` hides
// nothing, and counts as none too.
std::optional<int> ReadWindow(const Config& config, std::optional<int> fallback, int positions);

// Gives `window` to the layers that `layer_types` calls sliding, or without that key to all.
void AddWindows(const Config& config, std::optional<int> window, Blueprint& blueprint);

// Lets the tensors have the names that a multimodal checkpoint gives its language model, and skips
// the towers for pictures and sound.
void AllowForTowers(const Config& config, Blueprint& blueprint);

// Settles a LongRoPE for all positions of all requests, as vLLM does: the long frequencies apply
// only if `max_model_len` is beyond the short ones' reach. transformers goes by the length of each
// forward pass, which would make a reply depend on chunks and drafts.
void ChooseRopeForContext(std::optional<int> max_model_len, Blueprint& blueprint);

}  // namespace lockstep
