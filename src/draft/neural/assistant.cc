// Gemma 4's assistant. Its layers have no keys or values, but attend through the target's cache.
// Every draft is made at the position of the last committed token. f is the target's final state at
// the position before, or else Post of the last y:
//
//   y = Norm(Layers(Pre [Embed(token); f]))     logits = Head(y)

#include <algorithm>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "draft/neural/parts.h"
#include "models/families/gemma_parts.h"

namespace lockstep {
namespace {

// A row of its features or results is [f; y].
struct AssistantNetwork final : DraftNetwork {
  std::int64_t ScratchWidth() const override {
    return ropes.ScratchWidth() + Scratch::Width(pre.inputs()) + Scratch::Width(pre.outputs()) +
           std::max(Scratch::Width(post.outputs()), lockstep::ScratchWidth(layers, pre.outputs()));
  }

  void Run(Ops& ops, const ModelInput& input, const ModelMemory& memory, Matrix features,
           Scratch scratch, Matrix out) const override {
    const int width = post.outputs();
    const ForwardContext context{ops, input, memory, ropes.Angles(ops, input.positions, scratch)};

    const Matrix joined = scratch.Take(out.rows, 2 * width);
    Embed(ops, *embedding, input.tokens, scratch, joined.Cols(0, width));
    ops.Map({.outer = embedding_scale}, joined.Cols(0, width));
    ops.Copy(features.Cols(0, width), joined.Cols(width, width));
    const Matrix x = scratch.Take(out.rows, pre.outputs());
    Project(ops, pre, joined, x);

    for (const Layer& layer : layers) RunLayer(context, layer, scratch, x);
    const Matrix y = out.Cols(width, x.cols);
    Normalize(ops, final_norm, x, y);
    Project(ops, post, y, out.Cols(0, width));
  }

  TokenMatrix embedding;  // The target's.
  float embedding_scale = 1;
  SplitLinear pre;
  std::vector<Layer> layers;
  NormWeights final_norm;
  SplitLinear post;
  RopeTable ropes;
};

Layer LoadAssistantLayer(const DrafterSource& source, WeightLoader& loader, LayerOptions options) {
  const Blueprint& target = source.checkpoint.architecture.blueprint;
  auto& attention = options.mixer.Get<AttentionOptions>();
  attention.cache_owner = FindCacheOwner(target, Count(target.layers), attention);
  if (!attention.cache_owner) {
    throw ConfigError(
        "{}: the assistant's {} reads a cache of {} heads of {}, which the target does not have. "
        "Use "
        "the assistant that was trained for this model.",
        source.stored.path().string(), options.module, attention.shape.kv_heads,
        attention.shape.head_dim);
  }
  const Mixer& owner = *source.target.layers[*attention.cache_owner].mixer.part;
  if (const std::optional<int> kept = owner.kv.value().window) {
    // The window includes the row's own position, which is not in the cache yet.
    attention.window = std::min(attention.window.value(), *kept) - 1;
    if (attention.window == 0) source.config.Refuse("sliding_window", "it must be at least 2");
  }
  Layer layer = LoadLayer(loader, "model.", options);
  BorrowCache(loader, owner, *layer.mixer.part);
  return layer;
}

// Some assistants have centroids that choose a few thousand tokens to score. Here the bands of an
// OutputMatrix save that work, so every token keeps its logit.
OutputMatrix LoadAssistantHead(const DrafterSource& source, const Blueprint& blueprint) {
  WeightLoader& loader = LayerLoader(source);
  const std::string module = HeadModule(blueprint, loader);
  for (const char* unused : {"masked_embedding.", "model.embed_tokens.", "lm_head."}) {
    if (module + "." != unused) loader.SkipPrefix(unused);
  }
  if (source.checkpoint.dtype != DType::kFloat32) {
    return LoadNarrowOutput(source, source.tensors, module, blueprint.vocab_size,
                            blueprint.hidden());
  }
  return LoadTokenMatrix(loader, module, blueprint.vocab_size, blueprint.hidden(),
                         WeightRole::kHead);
}

}  // namespace

NeuralDrafter LoadAssistant(const DrafterSource& source) {
  const Model& target = source.target;
  CheckTargetWidth(source, "backbone_hidden_size");
  const Blueprint blueprint = DescribeGemma4Assistant(source.config);
  CheckVocabulary(source, source.config, blueprint.vocab_size);
  const int hidden = blueprint.hidden();

  WeightLoader& loader = LayerLoader(source);
  auto w = std::make_unique<AssistantNetwork>();
  w->embedding = target.embedding;
  w->embedding_scale = source.checkpoint.architecture.blueprint.embedding_scale;
  w->pre = LoadSplitLinear(loader, "pre_projection", hidden, 2 * target.hidden(), false);
  for (const LayerOptions& layer : blueprint.layers) {
    w->layers.push_back(LoadAssistantLayer(source, loader, layer));
  }
  w->final_norm = LoadNorm(loader, "model.norm", hidden, blueprint.layers.back().norm);
  w->post = LoadSplitLinear(loader, "post_projection", target.hidden(), hidden, false);
  w->ropes = RopeTable(w->layers);
  return {.network = std::move(w),
          .head = {.first_column = target.hidden(),
                   .weight = LoadAssistantHead(source, blueprint),
                   .transform = blueprint.logits},
          .width = target.hidden() + hidden,
          .known_tokens = target.vocab_size(),
          .anchored = true};
}

}  // namespace lockstep
