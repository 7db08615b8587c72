#include "models/model.h"

#include <algorithm>
#include <array>
#include <string>

#include <fmt/core.h>

namespace lockstep {
namespace {

// A block of the cache serves any group, so all groups have room for as many layers as have full
// attention. Those are the first group, and the last may be partly empty. If no layer has full
// attention, the first group keeps what its layers no longer read.
void PlaceAttention(std::vector<LayerOptions>& layers, Model& model) {
  std::vector<AttentionOptions*> full;
  std::vector<AttentionOptions*> sliding;
  for (LayerOptions& layer : layers) {
    if (auto* attention = std::get_if<AttentionOptions>(&layer.mixer)) {
      (attention->window ? sliding : full).push_back(attention);
    }
  }
  if (full.empty()) full.swap(sliding);
  const int size = Count(full);
  const AttentionShape& shape = full.at(0)->shape;
  model.kv = {.layers = size, .kv_heads = shape.kv_heads, .head_dim = shape.head_dim};
  model.windows = {0};
  for (int i = 0; i < size; ++i) full[i]->place = {.group = 0, .layer = i};
  for (int i = 0; i < Count(sliding); ++i) {
    if (i % size == 0) model.windows.push_back(sliding[i]->window.value());
    sliding[i]->place = {.group = 1 + i / size, .layer = i % size};
  }
}

void PlaceRecurrences(std::vector<LayerOptions>& layers, Model& model) {
  int count = 0;
  for (LayerOptions& layer : layers) {
    if (auto* delta_net = std::get_if<DeltaNetOptions>(&layer.mixer)) {
      model.state = delta_net->shape;
      delta_net->state_layer = count++;
    }
  }
  model.state.layers = count;
}

const std::string& FindPrefix(const Blueprint& blueprint, const WeightLoader& loader) {
  for (const std::string& prefix : blueprint.prefixes) {
    if (loader.Has(prefix + "embed_tokens.")) return prefix;
  }
  return blueprint.prefixes.front();
}

int AngleCount(const Model& model) { return 2 * Count(model.rope.spec.frequencies); }

}  // namespace

Model BuildModel(const Blueprint& blueprint, WeightLoader& loader) {
  Model model{.rope = blueprint.rope};
  std::vector<LayerOptions> layers = blueprint.layers;
  PlaceAttention(layers, model);
  PlaceRecurrences(layers, model);
  for (const std::string& skipped : blueprint.skipped) loader.SkipPrefix(skipped);

  // A tensor is in memory twice while it is packed, so the largest go first.
  const std::string& prefix = FindPrefix(blueprint, loader);
  const int hidden = blueprint.hidden();
  model.embedding = loader.LoadMatrix(prefix + "embed_tokens", blueprint.vocab_size, hidden,
                                      blueprint.tied_head ? WeightRole::kHead : WeightRole::kTable);
  if (blueprint.tied_head) {
    loader.SkipMatrix("lm_head");
  } else {
    model.untied_head =
        loader.LoadMatrix("lm_head", blueprint.vocab_size, hidden, WeightRole::kHead);
  }
  for (int i = 0; i < Count(layers); ++i) {
    model.layers.push_back(LoadLayer(loader, fmt::format("{}layers.{}", prefix, i), layers[i]));
  }
  model.final_norm = LoadNorm(loader, prefix + "norm", hidden, layers.back().norm);
  return model;
}

std::int64_t ScratchWidth(const Model& model) {
  std::int64_t widest = 0;
  for (const Layer& layer : model.layers) widest = std::max(widest, ScratchWidth(layer));
  return Scratch::Width(AngleCount(model)) + Scratch::Width(model.hidden()) + widest;
}

void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features) {
  const int rows = Count(input.tokens);
  const Pass pass{ops, input, memory, scratch.Take(rows, AngleCount(model))};
  ops.RopeAngles(model.rope.spec, input.positions, pass.angles);

  const Matrix x = scratch.Take(rows, model.hidden());
  ops.Embed(*model.embedding, input.tokens, x);
  for (int i = 0; i + 1 < Count(model.layers); ++i) RunLayer(pass, model.layers[i], scratch, x);
  RunLastLayer(pass, model.layers.back(), x, scratch, features);
  if (features.rows > 0) Normalize(ops, model.final_norm, features, features);
}

void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  for (const Layer& layer : model.layers) {
    if (const auto* w = std::get_if<DeltaNetWeights>(&layer.mixer)) {
      ReplayDrafts(ops, *w, spans, memory);
    }
  }
}

void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits) {
  ops.Linear(features, std::array{Projection{.weight = &model.head(), .out = logits}});
}

}  // namespace lockstep
