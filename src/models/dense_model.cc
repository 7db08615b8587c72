#include "models/dense_model.h"

#include <string>

#include <fmt/core.h>

namespace lockstep {
namespace {

constexpr int kMaxLayers = 1024;
constexpr int kMaxVocabulary = 1 << 22;

void RefuseOtherLayers(const Config& config) {
  const std::string activation = config.FindText("hidden_act").value_or("silu");
  if (activation != "silu" && activation != "swish") {
    config.Refuse("hidden_act", "only silu is supported");
  }
  if (config.FindFlag("use_sliding_window").value_or(false)) {
    config.Refuse("use_sliding_window", "sliding-window attention is not supported");
  }
  for (const std::string& type : config.FindTexts("layer_types")) {
    if (type != "full_attention") {
      config.Refuse("layer_types", fmt::format("{:.40} layers are not supported", type));
    }
  }
}

void LoadEmbeddingAndHead(const Config& config, int hidden, WeightLoader& loader, Model& model) {
  const int rows = config.Int("vocab_size", 1, kMaxVocabulary);
  const bool tied = config.FindFlag("tie_word_embeddings").value_or(false);
  model.embedding = loader.LoadMatrix("model.embed_tokens", rows, hidden,
                                      tied ? WeightRole::kHead : WeightRole::kTable);
  if (tied) {
    loader.SkipMatrix("lm_head");
  } else {
    model.untied_head = loader.LoadMatrix("lm_head", rows, hidden, WeightRole::kHead);
  }
}

}  // namespace

Model LoadDenseModel(const Config& config, const DenseTraits& traits, WeightLoader& loader) {
  RefuseOtherLayers(config);
  const int layers = config.Int("num_hidden_layers", 1, kMaxLayers);
  const int hidden = config.Int("hidden_size", 1, kMaxWidth);
  const int mlp_width = config.Int("intermediate_size", 1, kMaxWidth);
  const auto epsilon = static_cast<float>(config.FindNumber("rms_norm_eps", 0, 1).value_or(1e-6));
  const AttentionShape shape = ReadAttentionShape(config, hidden, traits.default_head_dim);
  AttentionOptions attention{.hidden = hidden, .shape = shape, .bias = traits.qkv_bias};
  if (traits.qk_norm) attention.qk_norm_epsilon = epsilon;

  Model model;
  model.rope = ReadRope(config, shape.head_dim);
  model.kv = {.layers = layers, .kv_heads = shape.kv_heads, .head_dim = shape.head_dim};
  // A tensor is in memory twice while it is packed, so the largest go first.
  LoadEmbeddingAndHead(config, hidden, loader, model);
  for (int i = 0; i < layers; ++i) {
    const std::string at = fmt::format("model.layers.{}.", i);
    Layer& layer = model.layers.emplace_back();
    layer.mixer_norm = LoadNorm(loader, at + "input_layernorm", hidden, epsilon);
    layer.mixer = LoadAttention(loader, at + "self_attn", attention, i);
    layer.mixer_out = LoadLinear(loader, at + "self_attn.o_proj", hidden,
                                 shape.heads * shape.head_dim, traits.out_bias);
    layer.feed_forward_norm = LoadNorm(loader, at + "post_attention_layernorm", hidden, epsilon);
    layer.feed_forward = LoadMlp(loader, at + "mlp", hidden, mlp_width, traits.mlp_bias);
  }
  model.final_norm = LoadNorm(loader, "model.norm", hidden, epsilon);
  return model;
}

}  // namespace lockstep
