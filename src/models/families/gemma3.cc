// Gemma 3's language model (arXiv 2503.19786). Most layers see a short window and have a RoPE of
// their own, and each part of a layer has a norm on both sides.

#include <climits>
#include <cmath>
#include <vector>

#include "models/families/families.h"
#include "models/families/gemma_parts.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

// The multimodal checkpoints state only the keys whose values differ from these.
constexpr std::string_view kGemma3Defaults = R"({
  "vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
  "num_attention_heads": 8, "num_key_value_heads": 4, "max_position_embeddings": 131072})";

}  // namespace

void AddGemmaParts(const Config& config, Blueprint& blueprint) {
  blueprint.embedding_scale = static_cast<float>(std::sqrt(blueprint.hidden()));
  if (const auto cap = config.FindNumber("final_logit_softcapping", 1e-6, 1e12)) {
    blueprint.logits.cap = static_cast<float>(*cap);
  }
  MlpOptions mlp = ReadMlpOptions(config, false);
  mlp.activation = ReadActivation(config, "hidden_activation", kGeGlu);
  for (LayerOptions& layer : blueprint.layers) {
    layer.feed_forward = mlp;
    layer.norm_names = {"input_layernorm", "post_attention_layernorm", "pre_feedforward_layernorm",
                        "post_feedforward_layernorm"};
  }
}

// Neither transformers nor vLLM applies "attn_logit_softcapping" to this family.
Blueprint DescribeGemma3(const Config& stated) {
  const Config config = stated.WithDefaults(kGemma3Defaults);
  RequireFlag(config, "use_bidirectional_attention", false, "attention to later tokens");
  const bool bias = config.FindFlag("attention_bias").value_or(false);
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .tied_by_default = true,
                                             .zero_centred_norms = true,
                                             .default_head_dim = 256,
                                             .rope_by_layer = true,
                                             .other_layer_type = kSlidingAttention,
                                             .reads_activation = false});
  AddGemmaParts(config, blueprint);

  AttentionOptions global = blueprint.layers.front().mixer.Get<AttentionOptions>();
  global.scale =
      1 / std::sqrt(config.FindNumber("query_pre_attn_scalar", 1e-6, 1e12).value_or(256));
  AttentionOptions local = global;
  const int head_dim = global.shape.head_dim;
  global.rope = ReadLayerRope(config, head_dim, {"full_attention", "rope_theta", 1e6, true});
  local.rope = ReadLayerRope(config, head_dim, {kSlidingAttention, "rope_local_base_freq", 1e4});
  if (!config.IsNull("sliding_window")) {
    local.window = config.FindInt("sliding_window", 1, kMaxPositions).value_or(4096);
  }

  const int pattern = config.FindInt("sliding_window_pattern", 1, INT_MAX).value_or(6);
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), pattern);
  for (int i = 0; i < Count(full); ++i) blueprint.layers[i].mixer = full[i] ? global : local;
  return blueprint;
}

}  // namespace lockstep
