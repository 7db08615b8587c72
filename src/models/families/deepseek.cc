// DeepSeek V3 and V3.2, and the families that took their latent attention: Kimi K2, GLM-4.7-Flash,
// GLM-5 and Mistral Small 4.

#include <algorithm>
#include <climits>
#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include <fmt/core.h>

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/latent_attention.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

struct LatentTraits {
  double default_epsilon = 1e-6;
  // If set, the two latents' norms have this epsilon in place of the config's.
  std::optional<float> latent_epsilon = 1e-6F;
  bool indexed = false;
  // If true, `partial_rotary_factor` gives the rotary part of a whole head, and must agree with it.
  bool states_rope_share = false;
  // Whether YaRN's `mscale_all_dim` multiplies the scores. transformers does that to Mistral's too,
  // but Mistral's own settings and vLLM do not.
  bool scales_scores = true;
};

// GLM was trained with the config's epsilon in every norm, which transformers does not pass on.
constexpr LatentTraits kGlmLatents{.default_epsilon = 1e-5, .latent_epsilon = std::nullopt};

RopeGrowth ReadLatentQueryGrowth(const Config& settings, std::string_view rate_key) {
  return {static_cast<float>(settings.Number(rate_key, 0, 1e6)),
          settings.Int("original_max_position_embeddings", 1, INT_MAX)};
}

// The feed-forward networks remain to be chosen.
Blueprint ReadLatentDecoder(const Config& config, const LatentTraits& traits) {
  constexpr int kMaxDim = KvShape::kMaxHeadDim;
  const int rotated = config.Int("qk_rope_head_dim", 2, KvShape::kMaxLatentKeyDim - kMaxDim);
  Blueprint blueprint = ReadDecoder(config, {.default_epsilon = traits.default_epsilon,
                                             .default_head_dim = rotated,
                                             .rope_by_layer = true,
                                             .indexed_attention = traits.indexed});
  if (!traits.indexed && config.Has("index_topk")) {
    RefuseFeature(config, "index_topk", "an indexer in this family");
  }
  LatentAttentionOptions attention{
      .heads = blueprint.layers.front().mixer.Get<AttentionOptions>().shape.heads,
      .latent = config.Int("kv_lora_rank", 1, kMaxDim),
      .key_dim = config.Int("qk_nope_head_dim", 1, kMaxDim),
      .value_dim = config.Int("v_head_dim", 1, kMaxDim),
      .interleaved_rope = traits.indexed || config.FindFlag("rope_interleave").value_or(true),
      .norm = {.epsilon = traits.latent_epsilon.value_or(blueprint.layers.front().norm.epsilon)},
      .has_bias = config.FindFlag("attention_bias").value_or(false)};
  if (traits.indexed || !config.IsNull("q_lora_rank")) {
    attention.query_latent = config.Int("q_lora_rank", 1, kMaxWidth);
  }
  const int whole = attention.key_dim + rotated;
  const Rope rope = traits.states_rope_share
                        ? ReadRope(config, whole, {.share = static_cast<double>(rotated) / whole})
                        : ReadRope(config, rotated, {});
  if (rope.spec.angles() != rotated) {
    config.Refuse("qk_rope_head_dim",
                  fmt::format("the RoPE's settings turn {} dimensions", rope.spec.angles()));
  }
  attention.rope = rope.spec;
  attention.scale = (traits.scales_scores ? rope.score_factor : 1) / std::sqrt(whole);
  // vLLM obeys this key, and transformers does not.
  if (const std::optional<Config> scaling = config.FindSection("llama_4_scaling")) {
    attention.query_growth = ReadLatentQueryGrowth(*scaling, "beta");
  }
  blueprint.positions = rope.positions;
  for (LayerOptions& layer : blueprint.layers) layer.mixer = attention;
  return blueprint;
}

void AddDeepSeekExperts(const Config& config, const SigmoidExpertTraits& traits,
                        int default_dense_layers, Blueprint& blueprint) {
  // vLLM obeys these keys, and transformers does not.
  RequireSigmoidScores(config);
  if (config.FindText("topk_method").value_or("noaux_tc") != "noaux_tc") {
    RefuseFeature(config, "topk_method", "choosing experts without a bias");
  }
  if (config.FindInt("moe_layer_freq", 1, INT_MAX).value_or(1) != 1) {
    RefuseFeature(config, "moe_layer_freq", "keeping layers dense between those with experts");
  }
  const MoeOptions moe = ReadSigmoidExperts(config, blueprint.hidden(), traits);
  AddExpertsAfterDenseLayers(config, moe, default_dense_layers, blueprint);
  AddMtpAsNextLayer(config, moe, /*default_heads=*/1, blueprint);
}

constexpr SigmoidExpertTraits kDeepSeekExperts{
    .default_scale = 2.5, .default_groups = 8, .default_top_groups = 4};

// Tells for each layer whether it reuses an earlier one's choice of keys.
std::vector<bool> FindReusedChoices(const Config& config, int layers) {
  const std::string_view key =
      config.Spelling({"indexer_types", "index_topk_pattern", "index_topk_freq"});
  std::vector<std::string> types;
  if (key == "index_topk_freq" || !config.Has(key)) {
    const int period = std::max(config.FindInt("index_topk_freq", 0, INT_MAX).value_or(1), 1);
    const int offset = config.FindInt("index_skip_topk_offset", 0, INT_MAX).value_or(2);
    for (int i = 0; i < layers; ++i)
      types.emplace_back(std::max(i + 1 - offset, 0) % period == 0 ? "F" : "S");
  } else {
    types = config.FindTexts(key);
  }
  if (types.size() == 1 && types.front() != "full") {
    const std::string letters = types.front();
    types.clear();
    for (const char letter : letters) types.emplace_back(1, letter);
  }
  if (Count(types) < layers)
    config.Refuse(key, fmt::format("it must describe all {} layers", layers));
  std::vector<bool> reused;
  for (const std::string& type : types) {
    reused.push_back(type == "shared" || type == "S");
    if (!reused.back() && type != "full" && type != "F")
      config.Refuse(key, "each layer must be full or shared");
  }
  if (reused.front()) config.Refuse(key, "the first layer has no earlier choice to share");
  return reused;
}

// An MTP head has an indexer of its own, whatever the last layer has.
Blueprint ReadIndexedDecoder(const Config& config, LatentTraits traits, bool interleaved_by_default,
                             const SigmoidExpertTraits& experts) {
  traits.indexed = true;
  Blueprint blueprint = ReadLatentDecoder(config, traits);
  IndexerOptions indexer{
      .heads = config.Int("index_n_heads", 1, IndexShape::kMaxHeads),
      .dim = config.Int("index_head_dim", config.Int("qk_rope_head_dim", 1, INT_MAX),
                        IndexShape::kMaxDim),
      .budget = config.Int("index_topk", 1, IndexerOptions::kMaxBudget),
      .norm = {.epsilon = 1e-6F},
      .interleaved_rope =
          config.FindFlag("indexer_rope_interleave").value_or(interleaved_by_default)};
  for (LayerOptions& layer : blueprint.layers)
    layer.mixer.Get<LatentAttentionOptions>().indexer = indexer;
  AddDeepSeekExperts(config, experts, /*default_dense_layers=*/3, blueprint);

  const int layers = Count(blueprint.layers);
  const std::vector<bool> reused = FindReusedChoices(config, layers);
  for (int i = 0; i < layers; ++i) {
    auto& attention = blueprint.layers[i].mixer.Get<LatentAttentionOptions>();
    attention.reuses_choice = reused[i];
    indexer.shared = i + 1 < layers && reused[i + 1];
    attention.indexer = reused[i] ? std::nullopt : std::optional(indexer);
  }
  return blueprint;
}

}  // namespace

Blueprint DescribeDeepSeekV3(const Config& config) {
  Blueprint blueprint = ReadLatentDecoder(config, {});
  AddDeepSeekExperts(config, kDeepSeekExperts, /*default_dense_layers=*/3, blueprint);
  return blueprint;
}

Blueprint DescribeDeepSeekV32(const Config& config) {
  return ReadIndexedDecoder(config, {}, /*interleaved_by_default=*/false, kDeepSeekExperts);
}

Blueprint DescribeGlm4MoeLite(const Config& config) {
  Blueprint blueprint = ReadLatentDecoder(config, kGlmLatents);
  AddDeepSeekExperts(config, {.default_scale = 1.8}, /*default_dense_layers=*/1, blueprint);
  return blueprint;
}

Blueprint DescribeGlmMoeDsa(const Config& config) {
  return ReadIndexedDecoder(config, kGlmLatents, /*interleaved_by_default=*/true,
                            {.default_scale = 2.5});
}

Blueprint DescribeMistral4(const Config& config) {
  Blueprint blueprint =
      ReadLatentDecoder(config, {.states_rope_share = true, .scales_scores = false});
  for (LayerOptions& layer : blueprint.layers) {
    std::optional<RopeGrowth>& growth = layer.mixer.Get<LatentAttentionOptions>().query_growth;
    if (!growth) growth = ReadLatentQueryGrowth(RopeParameters(config, {}), "llama_4_scaling_beta");
  }

  MoeOptions moe = ReadSigmoidExperts(config, blueprint.hidden(), {.epsilon = 0});
  if (moe.router.top_groups < moe.router.groups)
    RefuseFeature(config, "n_group", "a softmax router with groups");
  moe.router.scoring = RouterSpec::Scoring::kSoftmax;
  moe.float32_router = false;
  moe.names.choice_bias.clear();
  AddExpertsAfterDenseLayers(config, moe, /*default_dense_layers=*/0, blueprint);
  return blueprint;
}

}  // namespace lockstep
