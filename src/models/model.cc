#include "models/model.h"

#include <algorithm>
#include <string>

#include <fmt/core.h>

namespace lockstep {
namespace {

constexpr const char* kHeadModule = "lm_head";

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
  const HeadSplit split = SplitHeads(model.shard, shape.heads, shape.kv_heads, shape.head_dim);
  model.kv = {.layers = size, .kv_heads = split.groups.count, .head_dim = shape.head_dim};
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
      model.state = ShardState(model.shard, delta_net->shape);
      delta_net->state_layer = count++;
    }
  }
  model.state.layers = count;
}

const std::string& FindPrefix(const Blueprint& blueprint, const WeightLoader& loader) {
  for (const std::string& prefix : blueprint.prefixes) {
    if (loader.Has(prefix + "embed_tokens.") || loader.Has(prefix + "layers.")) return prefix;
  }
  return blueprint.prefixes.front();
}

struct TokenModules {
  std::string embedding;
  std::string head;
};

// As in transformers and vLLM, a config that ties the two is trusted only where the tensors agree:
// whichever is stored serves as both, but a head that differs from the embedding stays the head.
TokenModules FindTokenModules(const Blueprint& blueprint, const WeightLoader& loader) {
  const std::string embedding = FindPrefix(blueprint, loader) + "embed_tokens";
  if (!blueprint.tied_head) return {embedding, kHeadModule};
  if (!loader.HasMatrix(kHeadModule)) return {embedding, embedding};
  if (!loader.HasMatrix(embedding)) return {kHeadModule, kHeadModule};
  return {embedding, loader.AreCopies(embedding, kHeadModule) ? embedding : kHeadModule};
}

void Tap(Ops& ops, const Taps& taps, int boundary, Matrix x) {
  for (int i = 0; i < Count(taps.boundaries); ++i) {
    if (taps.boundaries[i] == boundary) ops.Copy(x, taps.out.Cols(i * x.cols, x.cols));
  }
}

}  // namespace

int MaxRanks(const Blueprint& blueprint) {
  int heads = 1;
  for (const LayerOptions& layer : blueprint.layers) {
    if (const auto* attention = std::get_if<AttentionOptions>(&layer.mixer))
      heads = attention->shape.heads;
  }
  return heads;
}

Model BuildModel(const Blueprint& blueprint, WeightLoader& loader) {
  for (const std::string& skipped : blueprint.skipped) loader.SkipPrefix(skipped);

  // A tensor is in memory twice while it is packed, so the largest go first.
  const auto load = [&](const std::string& module, WeightRole role) {
    return LoadTokenMatrix(loader, module, blueprint.vocab_size, blueprint.hidden(), role);
  };
  const TokenModules modules = FindTokenModules(blueprint, loader);
  const bool shared = modules.embedding == modules.head;
  const auto embedding = load(modules.embedding, shared ? WeightRole::kHead : WeightRole::kTable);
  const auto head = shared ? embedding : load(modules.head, WeightRole::kHead);
  if (modules.head != kHeadModule) {
    // This leaves a copy of the embedding, or scales whose weights the writer dropped as tied.
    const std::string rest = loader.HasMatrix(kHeadModule) ? "" : "weight_";
    loader.SkipPrefix(fmt::format("{}.{}", kHeadModule, rest));
  }

  Model model = BuildBody(blueprint, loader);
  model.embedding = embedding;
  model.head = head;
  return model;
}

Model BuildBody(const Blueprint& blueprint, WeightLoader& loader) {
  Model model{.shard = loader.shard(), .rope = blueprint.rope};
  std::vector<LayerOptions> layers = blueprint.layers;
  PlaceAttention(layers, model);
  model.kv.dtype = loader.kv_dtype();
  PlaceRecurrences(layers, model);
  const std::string& prefix = FindPrefix(blueprint, loader);
  for (int i = 0; i < Count(layers); ++i) {
    model.layers.push_back(LoadLayer(loader, fmt::format("{}layers.{}", prefix, i), layers[i]));
  }
  model.final_norm = LoadNorm(loader, prefix + "norm", blueprint.hidden(), layers.back().norm);
  return model;
}

std::string HeadModule(const Blueprint& blueprint, const WeightLoader& loader) {
  return FindTokenModules(blueprint, loader).head;
}

std::int64_t ScratchWidth(const Model& model) {
  return Scratch::Width(model.rope.angles()) + Scratch::Width(model.hidden()) +
         ScratchWidth(model.layers);
}

void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features, const Taps& taps) {
  const int rows = Count(input.tokens);
  const Pass pass{ops, input, memory, scratch.Take(rows, model.rope.angles())};
  ops.RopeAngles(model.rope.spec, input.positions, pass.angles);

  const Matrix x = scratch.Take(rows, model.hidden());
  Embed(ops, *model.embedding, input.tokens, scratch, x);
  const int last = Count(model.layers) - 1;
  for (int i = 0; i <= last; ++i) {
    Tap(ops, taps, i, x);
    if (i < last) RunLayer(pass, model.layers[i], scratch, x);
  }
  if (std::ranges::all_of(taps.boundaries, [&](int boundary) { return boundary <= last; })) {
    RunLastLayer(pass, model.layers.back(), x, scratch, features);
    if (features.rows > 0) Normalize(ops, model.final_norm, features, features);
    return;
  }
  RunLayer(pass, model.layers.back(), scratch, x);
  Tap(ops, taps, last + 1, x);
  Normalize(ops, model.final_norm, x, x);
  Tap(ops, taps, last + 2, x);
  if (features.rows > 0) ops.GatherRows(x, input.wanted, features);
}

void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  for (const Layer& layer : model.layers) {
    if (const auto* w = std::get_if<DeltaNetWeights>(&layer.mixer)) {
      ReplayDrafts(ops, *w, spans, memory);
    }
  }
}

}  // namespace lockstep
