#include "models/blueprint.h"

#include <algorithm>
#include <climits>

#include <fmt/core.h>

#include "models/unsupported.h"

namespace lockstep {
namespace {

constexpr int kMaxVocabulary = 1 << 22;
constexpr std::string_view kFullAttention = "full_attention";

// Published configs have two older names for it.
bool IsIndexedAttention(std::string_view type) {
  return type == "indexed_attention" || type == "deepseek_sparse_attention" ||
         type == "qwen_sparse_attention";
}

void RefuseOtherLayers(const Config& config, const DecoderTraits& traits) {
  for (const std::string& type : config.FindTexts("layer_types")) {
    if (IsIndexedAttention(type) && traits.indexed_attention) continue;
    if (type != kFullAttention && (type.empty() || type != traits.other_layer_type)) {
      config.Refuse("layer_types",
                    fmt::format("{:.40} layers are not supported in this family", type));
    }
  }
}

}  // namespace

Blueprint ReadDecoder(const Config& config, const DecoderTraits& traits) {
  if (traits.reads_activation) RequireSilu(config, "hidden_act");
  RefuseOtherLayers(config, traits);
  const int layers =
      traits.layers ? *traits.layers : config.Int("num_hidden_layers", 1, kMaxLayers);
  const int hidden = config.Int("hidden_size", 1, kMaxWidth);
  const double epsilon =
      config.FindNumber(traits.epsilon_key, 0, 1).value_or(traits.default_epsilon);
  const NormOptions norm{static_cast<float>(epsilon), traits.zero_centred_norms};
  AttentionOptions attention{.shape = ReadAttentionShape(config, hidden, traits.default_head_dim),
                             .qkv_bias = traits.qkv_bias,
                             .out_bias = traits.out_bias};
  if (traits.qk_norm) attention.qk_norm = norm;
  Blueprint blueprint{
      .vocab_size = config.Int("vocab_size", 1, kMaxVocabulary),
      .tied_head = config.FindFlag("tie_word_embeddings").value_or(traits.tied_by_default)};
  if (traits.rope_by_layer) {
    blueprint.positions =
        std::min(config.Int("max_position_embeddings", 1, INT_MAX), kMaxPositions);
  } else {
    const Rope rope = ReadRope(config, attention.shape.head_dim, traits.rope);
    attention.rope = rope.spec;
    blueprint.positions = rope.positions;
    blueprint.long_rope = rope.long_rope;
  }
  for (int i = 0; i < layers; ++i) {
    blueprint.layers.push_back({.module = fmt::format("layers.{}", i),
                                .hidden = hidden,
                                .norm = norm,
                                .mixer = attention});
  }
  return blueprint;
}

Blueprint ReadDenseDecoder(const Config& config, const DecoderTraits& traits, bool mlp_bias) {
  Blueprint blueprint = ReadDecoder(config, traits);
  const MlpOptions mlp = ReadMlpOptions(config, mlp_bias);
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = mlp;
  return blueprint;
}

std::vector<bool> FindFullAttention(const Config& config, int layers, int interval) {
  // The list may be longer, so that overriding `num_hidden_layers` alone cuts a model short.
  const std::vector<std::string> types = config.FindTexts("layer_types");
  if (config.Has("layer_types") && Count(types) < layers) {
    config.Refuse("layer_types", fmt::format("it must describe all {} layers", layers));
  }
  std::vector<bool> full(layers);
  for (int i = 0; i < layers; ++i) {
    full[i] = types.empty() ? (i + 1) % interval == 0
                            : types[i] == kFullAttention || IsIndexedAttention(types[i]);
  }
  return full;
}

std::optional<int> ReadWindow(const Config& config, std::optional<int> fallback, int positions) {
  if (config.IsNull("sliding_window")) return std::nullopt;
  const int window =
      config.FindInt("sliding_window", 1, INT_MAX).value_or(fallback.value_or(positions));
  return window < positions ? std::optional(window) : std::nullopt;
}

void AddWindows(const Config& config, std::optional<int> window, Blueprint& blueprint) {
  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), INT_MAX);
  for (int i = 0; i < Count(full); ++i) {
    if (!full[i]) blueprint.layers[i].mixer.Get<AttentionOptions>().window = window;
  }
}

void AllowForTowers(const Config& config, Blueprint& blueprint) {
  // Tools that strip the towers do not all rename what remains.
  blueprint.prefixes = {"model.", "model.language_model."};
  if (config.Has("text_config")) std::ranges::reverse(blueprint.prefixes);
  blueprint.prefixes.insert(
      blueprint.prefixes.end(),
      {"language_model.model.", "language_model.backbone.", "language_model."});
  for (const char* tower :
       {"visual", "vision_tower", "vision_encoder", "vision_embedder", "vision_adapter",
        "vision_projection", "embed_vision", "audio_tower", "embed_audio", "multi_modal_projector",
        "mm_projector", "perception_emb_norm", "vision_model", "vision_projector", "mlp1",
        "sound_encoder", "sound_projection"}) {
    // transformers 5.5 saved a tower within the language model.
    for (const char* parent : {"", "model.", "model.language_model."}) {
      blueprint.skipped.push_back(fmt::format("{}{}.", parent, tower));
    }
  }
}

void ChooseRopeForContext(std::optional<int> max_model_len, Blueprint& blueprint) {
  if (!blueprint.long_rope || max_model_len.value_or(0) <= blueprint.positions) return;
  blueprint.positions = blueprint.long_rope->positions;
  for (LayerOptions& layer : blueprint.layers) {
    if (layer.mixer.Find<AttentionOptions>() == nullptr) continue;
    std::optional<RopeSpec>& rope = layer.mixer.Get<AttentionOptions>().rope;
    if (rope) rope = blueprint.long_rope->spec;
  }
}

}  // namespace lockstep
