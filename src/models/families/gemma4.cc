// Gemma 4's language model. Its layers are like Gemma 3's, but those with full attention have wider
// heads, of which only a part rotates. The larger sizes make keys and values there with one
// projection, and one has experts. The smaller have per-layer embeddings, and their last layers
// read the caches of earlier ones.

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "models/families/families.h"
#include "models/families/gemma_parts.h"
#include "models/mlp_and_moe.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

constexpr std::string_view kGemma4Defaults = R"({
  "head_dim": 256, "global_head_dim": 512, "max_position_embeddings": 131072,
  "rope_parameters": {
    "sliding_attention": {"rope_type": "default", "rope_theta": 1e4},
    "full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}
  }})";

// What the two types of model assume for absent keys, where they differ.
struct Gemma4Traits {
  int window = 512;
  int embedding_width = 256;  // Of each layer's embedding.
};

bool IsSet(const Config& config, std::string_view key) {
  return config.FindFlag(key).value_or(false);
}

AttentionShape Reshaped(AttentionShape shape, const Config& config, std::string_view head_dim_key,
                        std::string_view kv_heads_key) {
  shape.head_dim = config.FindInt(head_dim_key, 2, KvShape::kMaxHeadDim).value_or(shape.head_dim);
  if (shape.head_dim % 2 != 0) config.Refuse(head_dim_key, "it must be even");
  shape.kv_heads = config.FindInt(kv_heads_key, 1, shape.heads).value_or(shape.kv_heads);
  if (shape.heads % shape.kv_heads != 0) {
    config.Refuse(kv_heads_key, fmt::format("it must divide the {} query heads", shape.heads));
  }
  return shape;
}

// Published configs have keys for all layers with full attention. transformers replaces them with
// an object for each such layer when it saves a model.
std::vector<AttentionShape> ReadLayerShapes(const Config& config, const AttentionShape& common,
                                            const std::vector<bool>& full) {
  std::vector<AttentionShape> shapes(full.size(), common);
  if (!config.Has("per_layer_config")) {
    const char* kv_heads_key =
        IsSet(config, "attention_k_eq_v") ? "num_global_key_value_heads" : "num_key_value_heads";
    for (int i = 0; i < Count(full); ++i) {
      if (full[i]) shapes[i] = Reshaped(common, config, "global_head_dim", kv_heads_key);
    }
  }
  for (const auto& [name, own] : config.FindSections("per_layer_config")) {
    int layer = -1;
    const char* const end = name.data() + name.size();
    if (std::from_chars(name.data(), end, layer).ptr != end || layer < 0) {
      config.Refuse("per_layer_config", "its keys must be the indices of layers");
    }
    for (const std::string& key : own.Keys()) {
      if (key == "head_dim" || key == "num_key_value_heads") continue;
      own.Refuse(key, "only head_dim and num_key_value_heads may differ by layer");
    }
    if (layer < Count(shapes))
      shapes[layer] = Reshaped(common, own, "head_dim", "num_key_value_heads");
  }
  return shapes;
}

void ReadGemma4Attention(const Config& config, int default_window, Blueprint& blueprint) {
  if (config.IsText("use_bidirectional_attention", "all")) {
    RefuseFeature(config, "use_bidirectional_attention", "attention to later tokens");
  }
  if (config.Has("attn_logit_softcapping")) {
    RefuseFeature(config, "attn_logit_softcapping", "capping attention's scores");
  }
  AttentionOptions common = blueprint.layers.front().mixer.Get<AttentionOptions>();
  common.scale = 1;
  common.value_norm = {.epsilon = blueprint.layers.front().norm.epsilon, .weighted = false};
  const int window = config.FindInt("sliding_window", 1, kMaxPositions).value_or(default_window);

  std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), 6);
  full.back() = true;  // transformers overrules the config here.
  const std::vector<AttentionShape> shapes = ReadLayerShapes(config, common.shape, full);
  for (int i = 0; i < Count(full); ++i) {
    AttentionOptions attention = common;
    attention.shape = shapes[i];
    attention.rope =
        ReadLayerRope(config, shapes[i].head_dim,
                      full[i] ? LayerRopeKeys{"full_attention", "rope_theta", 1e6, true}
                              : LayerRopeKeys{kSlidingAttention, "rope_local_base_freq", 1e4});
    if (!full[i]) attention.window = window;
    attention.values_from_keys = full[i] && IsSet(config, "attention_k_eq_v");
    blueprint.layers[i].mixer = attention;
  }
}

// Reads the layers with a cache and a dense MLP each.
Blueprint ReadGemma4Layers(const Config& config, const Gemma4Traits& traits) {
  const bool bias = IsSet(config, "attention_bias");
  Blueprint blueprint = ReadDecoder(config, {.qkv_bias = bias,
                                             .out_bias = bias,
                                             .qk_norm = true,
                                             .tied_by_default = true,
                                             .rope_by_layer = true,
                                             .other_layer_type = kSlidingAttention,
                                             .reads_activation = false});
  ReadGemma4Attention(config, traits.window, blueprint);
  for (LayerOptions& layer : blueprint.layers) layer.scalar = "layer_scalar";
  AddGemmaParts(config, blueprint);
  return blueprint;
}

// Each of the last layers reads the cache of the last layer of its type before them.
void ShareCaches(const Config& config, Blueprint& blueprint) {
  constexpr std::string_view kKey = "num_kv_shared_layers";
  const int layers = Count(blueprint.layers);
  const int first = layers - config.FindInt(kKey, 0, layers - 1).value_or(0);
  for (int i = first; i < layers; ++i) {
    LayerOptions& layer = blueprint.layers[i];
    auto& attention = layer.mixer.Get<AttentionOptions>();
    attention.cache_owner = FindCacheOwner(blueprint, first, attention);
    if (!attention.cache_owner) {
      config.Refuse(kKey, fmt::format("none of the first {} layers has the type and the heads of "
                                      "layer {}, which is to read its cache",
                                      first, i));
    }
    if (IsSet(config, "use_double_wide_mlp")) layer.feed_forward.Get<MlpOptions>().width *= 2;
  }
}

void AddGemma4Experts(const Config& config, Blueprint& blueprint) {
  const std::string_view width_key =
      config.Spelling({"moe_intermediate_size", "expert_intermediate_size"});
  MoeOptions moe{
      .experts = ReadExpertsSpec(config, blueprint.hidden(), width_key, "top_k_experts"),
      .names = {.module = "", .router = "router.proj", .expert_scales = "router.per_expert_scale"}};
  for (LayerOptions& layer : blueprint.layers) {
    const MlpOptions mlp = layer.feed_forward.Get<MlpOptions>();
    moe.activation = mlp.activation;
    layer.feed_forward = MlpAndMoeOptions{mlp, moe, layer.norm};
    layer.norm_names.before_feed_forward.clear();
  }
}

void AddLayerEmbeddings(const Config& config, int default_width, Blueprint& blueprint) {
  const int width =
      config.FindInt("hidden_size_per_layer_input", 0, kMaxWidth / Count(blueprint.layers))
          .value_or(default_width);
  if (width == 0) return;
  const int tokens = config.FindInt("vocab_size_per_layer_input", blueprint.vocab_size, 1 << 22)
                         .value_or(std::max(blueprint.vocab_size, 1 << 18));
  for (LayerOptions& layer : blueprint.layers) {
    layer.embedding = {tokens, width, layer.feed_forward.Get<MlpOptions>().activation};
  }
}

Blueprint ReadGemma4(const Config& stated, const Gemma4Traits& traits) {
  const Config config = stated.WithDefaults(kGemma4Defaults);
  Blueprint blueprint = ReadGemma4Layers(config, traits);
  ShareCaches(config, blueprint);
  AddLayerEmbeddings(config, traits.embedding_width, blueprint);
  if (IsSet(config, "enable_moe_block")) AddGemma4Experts(config, blueprint);
  return blueprint;
}

}  // namespace

Blueprint DescribeGemma4(const Config& config) { return ReadGemma4(config, {}); }

Blueprint DescribeGemma4Unified(const Config& config) {
  return ReadGemma4(config, {.window = 1024, .embedding_width = 0});
}

Blueprint DescribeGemma4Assistant(const Config& config) {
  const bool unified = config.IsText("model_type", "gemma4_unified_text");
  return ReadGemma4Layers(config.WithDefaults(kGemma4Defaults), {.window = unified ? 1024 : 512});
}

std::optional<int> FindCacheOwner(const Blueprint& blueprint, int layers,
                                  const AttentionOptions& reader) {
  for (int i = layers - 1; i >= 0; --i) {
    const auto* owner = blueprint.layers[i].mixer.Find<AttentionOptions>();
    if (owner == nullptr || owner->cache_owner) continue;
    if (owner->window.has_value() != reader.window.has_value()) continue;
    const bool fits = owner->shape.kv_heads == reader.shape.kv_heads &&
                      owner->shape.head_dim == reader.shape.head_dim;
    return fits ? std::optional(i) : std::nullopt;
  }
  return std::nullopt;
}

}  // namespace lockstep
