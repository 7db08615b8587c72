// Qwen4 and Qwen3.8-Flash-Next: Qwen3.5's hybrid, with several residual streams, an indexer for
// each attention, and an embedding of n-grams.

#include <algorithm>
#include <climits>
#include <optional>
#include <set>
#include <vector>

#include <fmt/core.h>

#include "models/families/families.h"
#include "models/families/qwen_parts.h"
#include "models/gated_residual.h"
#include "models/ngram_embedding.h"

namespace lockstep {
namespace {

// Qwen4's configs need not state their indexer, and then have `default_heads`. Flash-Next's do.
std::optional<IndexerOptions> ReadQwenIndexer(const Config& config, NormOptions norm,
                                              const RopeSpec& rope,
                                              std::optional<int> default_heads) {
  if (!config.Has("indexer_n_heads") && (!default_heads || config.IsNull("indexer_n_heads"))) {
    return std::nullopt;
  }
  const auto read = [&](const char* key, int most, int fallback) {
    return default_heads ? config.FindInt(key, 1, most).value_or(fallback)
                         : config.Int(key, 1, most);
  };
  read("indexer_kv_heads", 1, 1);
  const IndexerOptions indexer{
      .kind = IndexerOptions::Kind::kQwen,
      .heads = read("indexer_n_heads", IndexShape::kMaxHeads, default_heads.value_or(0)),
      .dim = read("indexer_head_dim", IndexShape::kMaxDim, 256),
      .budget = read("indexer_budget", IndexerOptions::kMaxBudget, 2048),
      .pool = read("indexer_compress_ratio", KvShape::kBlockMultiple, 4),
      .norm = norm};
  if (KvShape::kBlockMultiple % indexer.pool != 0 || indexer.budget % indexer.pool != 0) {
    config.Refuse("indexer_compress_ratio", fmt::format("it must divide {} and the budget of {}",
                                                        KvShape::kBlockMultiple, indexer.budget));
  }
  if (indexer.dim < rope.angles()) {
    config.Refuse("indexer_head_dim",
                  fmt::format("it must hold the {} dimensions that rotate", rope.angles()));
  }
  return indexer;
}

// Layers that an override has cut off may still be named.
void AddNgramEmbeddings(const Config& config, int streams, Blueprint& blueprint) {
  constexpr int kMaxTables = 8;
  const std::vector<int> listed = config.FindInts("ple_layer_ids", 1, INT_MAX);
  const std::set layers(listed.begin(), listed.end());
  if (layers.empty()) return;
  if (layers.size() > kMaxTables) {
    config.Refuse("ple_layer_ids", fmt::format("it may name at most {} layers", kMaxTables));
  }
  const std::vector<int> ends = config.FindInts("eos_token_id", 0, INT_MAX);
  if (ends.empty()) config.Refuse("eos_token_id", "the embedding of n-grams needs that token");
  const NgramSettings settings{
      .vocab_size = blueprint.vocab_size,
      .longest = config.FindInt("ngram_size", 2, 8).value_or(3),
      .heads_per_length = config.FindInt("heads_per_ngram", 1, 64).value_or(8),
      .least_rows = config.FindInt("ngram_vocab_size_base", 1, INT_MAX).value_or(20'000'000),
      .seed = config.FindInt("seed", 0, INT_MAX).value_or(1234),
      .boundary = TokenId{ends.front()}};
  const int heads = (settings.longest - 1) * settings.heads_per_length;
  const int width = config.FindInt("ple_embed_dim", 1, kMaxWidth).value_or(blueprint.hidden());
  if (width % heads != 0) {
    config.Refuse("ple_embed_dim",
                  fmt::format("the {} heads must divide that width, here {}", heads, width));
  }
  const int most_taps =
      std::min(CausalConvShape::kMaxWidth, CausalConvShape::kMaxPastRows / settings.longest + 1);
  const std::int64_t multiple =
      config.FindInt("make_ngram_vocab_size_divisible_by", 1, INT_MAX).value_or(128);
  NgramEmbeddingOptions options{
      .table = {.width = width / heads,
                .shards = config.FindInt("split_ngram_parts", 1, 1 << 16).value_or(512)},
      .streams = streams,
      .conv_width = config.FindInt("ple_conv_kernel_size", 2, most_taps).value_or(4),
      .norm = blueprint.layers.front().norm};
  int table = 0;
  for (const int layer : layers) {
    if (layer > Count(blueprint.layers)) break;
    options.hash = MakeNgramHash(settings, table++);
    options.table.rows = RoundUp(options.hash.offsets.back() + options.hash.sizes.back(), multiple);
    blueprint.layers[layer - 1].before = options;
  }
}

// The feed-forward networks remain to be chosen.
Blueprint ReadQwen4Mixers(const Config& config, std::optional<int> default_index_heads) {
  Blueprint blueprint = ReadQwenHybrid(config, DeltaNetLayout::kSeparate, QwenHybrid::kQwen4);
  for (LayerOptions& layer : blueprint.layers) {
    if (layer.mixer.Find<AttentionOptions>() == nullptr) continue;
    auto& attention = layer.mixer.Get<AttentionOptions>();
    attention.indexer =
        ReadQwenIndexer(config, layer.norm, attention.rope.value(), default_index_heads);
  }
  AllowForTowers(config, blueprint);
  return blueprint;
}

// Returns the number of streams.
int AddStreamsAndMtp(const Config& config, Blueprint& blueprint) {
  GatedResidualOptions residual{.streams = config.FindInt("hc_count", 2, 16).value_or(4),
                                .rank = config.FindInt("hc_lowrank", 1, kMaxWidth).value_or(320),
                                .norm = blueprint.layers.front().norm};
  for (LayerOptions& layer : blueprint.layers) {
    layer.norm_names = {.before_mixer = "", .before_feed_forward = ""};
    residual.module = "attn_hyper_connection";
    layer.mixer_residual = residual;
    residual.module = "mlp_hyper_connection";
    layer.feed_forward_residual = residual;
  }
  residual.module.clear();
  residual.writes = false;
  blueprint.final_residual = residual;
  blueprint.names.final_norm = "hyper_connection_mixer";

  AddQwenMtp(blueprint);
  MtpNames& names = blueprint.mtp.value().names;
  names.projection = "fc_hidden";
  names.embedding_projection = "fc_embedding";
  names.final_norm = blueprint.names.final_norm;
  return residual.streams;
}

Blueprint ReadQwen4WithExperts(const Config& config, std::optional<int> default_index_heads) {
  Blueprint blueprint = ReadQwen4Mixers(config, default_index_heads);
  AddQwenExperts(config,
                 {.normalize = config.FindFlag("norm_topk_prob").value_or(true),
                  .shared_expert = true,
                  .allows_dense_layers = false},
                 blueprint);
  const int streams = AddStreamsAndMtp(config, blueprint);
  AddNgramEmbeddings(config, streams, blueprint);
  return blueprint;
}

}  // namespace

Blueprint DescribeQwen4(const Config& config) {
  Blueprint blueprint = ReadQwen4Mixers(config, /*default_index_heads=*/16);
  const MlpOptions mlp = ReadMlpOptions(config, false);
  for (LayerOptions& layer : blueprint.layers) layer.feed_forward = mlp;
  AddStreamsAndMtp(config, blueprint);
  return blueprint;
}

Blueprint DescribeQwen4Exp(const Config& config) {
  return ReadQwen4WithExperts(config, std::nullopt);
}

Blueprint DescribeQwen4Moe(const Config& config) {
  return ReadQwen4WithExperts(config, /*default_index_heads=*/4);
}

}  // namespace lockstep
