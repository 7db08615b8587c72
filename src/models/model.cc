#include "models/model.h"

#include <algorithm>
#include <climits>
#include <optional>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "models/latent_attention.h"

namespace lockstep {
namespace {

const std::string& FindPrefix(const Blueprint& blueprint, const WeightLoader& loader) {
  for (const std::string& prefix : blueprint.prefixes) {
    const auto has = [&](const std::string& module) { return loader.Has(prefix + module + "."); };
    if (has(blueprint.names.embedding) || has(blueprint.layers.front().module)) return prefix;
  }
  return blueprint.prefixes.front();
}

// The head lies at the top, or else beside the body, as language_model.lm_head does.
std::string FindStoredHead(const Blueprint& blueprint, const WeightLoader& loader) {
  const std::string& body = FindPrefix(blueprint, loader);
  const std::string parent = body.substr(0, body.rfind('.', body.size() - 2) + 1);
  const std::string& head = blueprint.names.head;
  return loader.Has(parent + head + ".") ? parent + head : head;
}

struct TokenModules {
  std::string embedding;
  std::string head;
};

// As in transformers and vLLM, a config that ties the two is trusted only where the tensors agree:
// whichever is stored serves as both, but a head that differs from the embedding stays the head.
TokenModules FindTokenModules(const Blueprint& blueprint, const WeightLoader& loader) {
  const std::string embedding = FindPrefix(blueprint, loader) + blueprint.names.embedding;
  const std::string head = FindStoredHead(blueprint, loader);
  if (!blueprint.tied_head) return {embedding, head};
  if (!loader.HasMatrix(head)) return {embedding, embedding};
  if (!loader.HasMatrix(embedding)) return {head, head};
  return {embedding, loader.AreCopies(embedding, head) ? embedding : head};
}

void Tap(Ops& ops, const Taps& taps, int boundary, Matrix x) {
  for (int i = 0; i < Count(taps.boundaries); ++i) {
    if (taps.boundaries[i] == boundary) ops.Copy(x, taps.out.Cols(i * x.cols, x.cols));
  }
}

// Returns the last layer that mixes rows, after which only the wanted ones matter, unless a tap
// reads all rows later than that.
std::optional<int> LastLayerForAllRows(const Model& model, const Taps& taps) {
  int last = Count(model.layers) - 1;
  while (!model.layers[last].mixer.part) --last;
  const auto is_later = [&](int boundary) { return boundary > last; };
  return std::ranges::any_of(taps.boundaries, is_later) ? std::nullopt : std::optional(last);
}

// Every stream starts as the embedding.
void EmbedStreams(Ops& ops, const Model& model, std::span<const TokenId> tokens, Scratch scratch,
                  Matrix x) {
  const Matrix first = x.Cols(0, model.hidden());
  Embed(ops, *model.embedding, tokens, scratch, first);
  if (model.embedding_scale) ops.Scale(*model.embedding_scale, first);
  if (model.embedding_norm) Normalize(ops, *model.embedding_norm, first, first);
  for (int i = 1; i < model.streams(); ++i) ops.Copy(first, x.Cols(i * first.cols, first.cols));
}

}  // namespace

int MaxRanks(const Blueprint& blueprint) {
  int heads = INT_MAX;
  for (const LayerOptions& layer : blueprint.layers) {
    const auto* attention = layer.mixer.Find<AttentionOptions>();
    if (attention != nullptr) heads = std::min(heads, attention->shape.heads);
    const auto* latent = layer.mixer.Find<LatentAttentionOptions>();
    if (latent != nullptr) heads = std::min(heads, latent->heads);
  }
  return heads;
}

Model BuildModel(const Blueprint& blueprint, WeightLoader& loader) {
  for (const std::string& skipped : blueprint.skipped) loader.SkipPrefix(skipped);
  if (blueprint.mtp) loader.SkipPrefix(blueprint.mtp->prefix);

  // A tensor is in memory twice while it is packed, so the largest go first.
  const auto load = [&](const std::string& module, WeightRole role) {
    return LoadTokenMatrix(loader, module, blueprint.vocab_size, blueprint.hidden(), role);
  };
  const TokenModules modules = FindTokenModules(blueprint, loader);
  const bool shared = modules.embedding == modules.head;
  const auto embedding = load(modules.embedding, shared ? WeightRole::kHead : WeightRole::kTable);
  const auto head = shared ? embedding : load(modules.head, WeightRole::kHead);
  if (const std::string stored_head = FindStoredHead(blueprint, loader);
      modules.head != stored_head) {
    // This leaves a copy of the embedding, or scales whose weights the writer dropped as tied.
    const std::string rest = loader.HasMatrix(stored_head) ? "" : "weight_";
    loader.SkipPrefix(fmt::format("{}.{}", stored_head, rest));
  }

  Model model = BuildBody(blueprint, loader);
  model.embedding = embedding;
  model.head = head;
  return model;
}

Model BuildBody(const Blueprint& blueprint, WeightLoader& loader) {
  return BuildBody(blueprint, [&](int /*layer*/) -> WeightLoader& { return loader; });
}

Model BuildBody(const Blueprint& blueprint, const std::function<WeightLoader&(int)>& loader_of) {
  WeightLoader& loader = loader_of(0);
  Model model{.shard = loader.shard(), .logits = blueprint.logits};
  if (blueprint.embedding_scale != 1) {
    model.embedding_scale =
        loader.MakeVector(std::vector(blueprint.hidden(), blueprint.embedding_scale));
  }
  const std::string& prefix = FindPrefix(blueprint, loader);
  if (blueprint.embedding_norm) {
    model.embedding_norm = LoadNorm(loader, prefix + blueprint.names.embedding_norm,
                                    blueprint.hidden(), *blueprint.embedding_norm);
  }
  for (int i = 0; i < Count(blueprint.layers); ++i)
    model.layers.push_back(LoadLayer(loader_of(i), prefix, blueprint.layers[i]));
  const std::string last = prefix + blueprint.names.final_norm;
  model.final_residual = blueprint.final_residual.LoadPartIfAny(loader, last, blueprint.hidden());
  if (!model.final_residual) {
    model.final_norm = LoadNorm(loader, last, blueprint.hidden(),
                                blueprint.final_norm.value_or(blueprint.layers.back().norm));
  }

  model.ropes = RopeTable(model.layers);
  CacheGroups groups = AssignCacheGroups(model.layers);
  model.kv = std::move(groups.shapes);
  model.windows = std::move(groups.windows);
  model.state = AssignStates(model.layers);
  for (const Layer& layer : model.layers) {
    if (layer.before) model.lookback = std::max(model.lookback, layer.before->lookback);
    const Mixer* mixer = layer.mixer.part.get();
    if (mixer != nullptr && mixer->kv) {
      model.shared_choices = std::max(model.shared_choices, mixer->kv->shared_choices);
    }
  }
  return model;
}

std::string HeadModule(const Blueprint& blueprint, const WeightLoader& loader) {
  return FindTokenModules(blueprint, loader).head;
}

std::int64_t ScratchWidth(const Model& model) {
  const int copies = model.final_residual ? 2 : 1;
  return model.ropes.ScratchWidth() + Scratch::Width(model.shared_choices) +
         copies * Scratch::Width(model.stream_width()) + ScratchWidth(model.layers, model.hidden());
}

void Forward(Ops& ops, const Model& model, const ModelInput& input, const ModelMemory& memory,
             Scratch scratch, Matrix features, const Taps& taps) {
  ForwardContext context{ops, input, memory, model.ropes.Angles(ops, input.positions, scratch)};
  context.chosen = scratch.Take(Count(input.tokens), model.shared_choices);
  Matrix x = scratch.Take(Count(input.tokens), model.stream_width());
  EmbedStreams(ops, model, input.tokens, scratch, x);
  const Matrix wanted = model.final_residual ? scratch.Take(features.rows, x.cols) : features;

  const int layers = Count(model.layers);
  const std::optional<int> last_for_all = LastLayerForAllRows(model, taps);
  for (int i = 0; i < layers; ++i) {
    Tap(ops, taps, i, x);
    x = RunLayer(context, model.layers[i], scratch, x,
                 {.wanted = i == last_for_all ? std::optional(wanted) : std::nullopt});
    if (x.rows == 0) return;
  }
  Tap(ops, taps, layers, x);
  if (!model.final_residual) {
    Normalize(ops, model.final_norm, x, x);
    Tap(ops, taps, layers + 1, x);
  }
  if (features.rows == 0) return;
  if (!last_for_all) ops.GatherRows(x, input.wanted, wanted);
  if (model.final_residual) model.final_residual->Read(ops, wanted, scratch, features, {});
}

void ComputeLogits(Ops& ops, const Model& model, Matrix features, Matrix logits) {
  Project(ops, *model.head, features, logits);
  model.logits.Apply(ops, logits);
}

void ReplayDrafts(Ops& ops, const Model& model, std::span<const StateSpan> spans,
                  const ModelMemory& memory) {
  for (const Layer& layer : model.layers) {
    if (layer.before) layer.before->ReplayDrafts(ops, spans, memory);
    if (layer.mixer.part) layer.mixer.part->ReplayDrafts(ops, spans, memory);
  }
}

}  // namespace lockstep
