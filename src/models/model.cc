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

// A finite bias keeps the row valid for the sampler, and no temperature or request makes up for it.
Vector SuppressionBias(const Blueprint& blueprint, WeightLoader& loader) {
  std::vector<float> bias(blueprint.vocab_size);
  for (const int token : blueprint.suppressed_tokens) bias[token] = -1e9F;
  return loader.MakeVector(bias);
}

std::shared_ptr<const LayerEmbeddings> LoadAnyLayerEmbeddings(const Blueprint& blueprint,
                                                              WeightLoader& loader) {
  const LayerOptions& layer = blueprint.layers.front();
  if (!layer.embedding) return nullptr;
  return std::make_shared<LayerEmbeddings>(
      LoadLayerEmbeddings(loader, FindPrefix(blueprint, loader), Count(blueprint.layers),
                          layer.hidden, *layer.embedding, layer.norm));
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
  const auto layer_embeddings = LoadAnyLayerEmbeddings(blueprint, loader);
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
  model.layer_embeddings = layer_embeddings;
  if (!blueprint.suppressed_tokens.empty()) model.logit_bias = SuppressionBias(blueprint, loader);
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
  for (int i = 0; i < Count(blueprint.layers); ++i) {
    model.layers.push_back(LoadLayer(loader_of(i), prefix, blueprint.layers[i]));
    const auto* attention = blueprint.layers[i].mixer.Find<AttentionOptions>();
    if (attention == nullptr || !attention->cache_owner) continue;
    BorrowCache(loader, *model.layers[*attention->cache_owner].mixer.part,
                *model.layers[i].mixer.part);
  }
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

}  // namespace lockstep
