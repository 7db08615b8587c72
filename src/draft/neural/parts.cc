#include "draft/neural/parts.h"

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>

#include "base/error.h"

namespace lockstep {
namespace {

// Checkpoints round the tokenizer's size up to a multiple of 64 to 1024.
constexpr int kMaxPadding = 1024;

bool IsExact(const DrafterSource& source) { return source.checkpoint.dtype == DType::kFloat32; }

// `d2t` holds the distance from each output to its token.
std::vector<int> ReadTargetIds(const DrafterSource& source, int outputs) {
  const std::vector<std::int64_t> offsets = source.tensors.ReadIntegers("d2t", {outputs});
  const int tokens = source.target.vocab_size();
  std::vector<int> ids(outputs);
  std::vector<bool> taken(tokens);
  for (int i = 0; i < outputs; ++i) {
    if (offsets[i] < -i || offsets[i] >= tokens - i || taken[i + offsets[i]]) {
      throw ConfigError(
          "{}: d2t[{}] is {}, but i + d2t[i] must be a different one of the target's {} tokens for "
          "each i. Use a drafter that was trained for this model.",
          source.stored.path().string(), i, offsets[i], tokens);
    }
    ids[i] = static_cast<int>(i + offsets[i]);
    taken[ids[i]] = true;
  }
  return ids;
}

}  // namespace

WeightLoader& LayerLoader(const DrafterSource& source) {
  const Quantization asked = source.checkpoint.quantization;
  const bool narrow = asked == Quantization::kNone && !IsExact(source);
  return source.loader_for(source.tensors, narrow ? Quantization::kInt8 : asked);
}

WeightLoader& OutputLoader(const DrafterSource& source) {
  return IsExact(source) ? LayerLoader(source)
                         : source.loader_for(source.tensors, Quantization::kInt4);
}

// Five tokens in six are in the first band, so more bits there undo most of the rounding's harm.
OutputMatrix LoadNarrowOutput(const DrafterSource& source, TensorSource& tensors,
                              const std::string& module, int tokens, int hidden) {
  return OutputMatrix::LoadInBands(source.loader_for(tensors, Quantization::kInt8),
                                   source.loader_for(tensors, Quantization::kInt4), module, tokens,
                                   hidden);
}

OutputMatrix BorrowHead(const DrafterSource& source) {
  const Model& target = source.target;
  const auto load = [&](WeightLoader& loader, WeightRole role) {
    return LoadTokenMatrix(loader, HeadModule(source.checkpoint.architecture.blueprint, loader),
                           target.vocab_size(), target.hidden(), role);
  };
  const std::int64_t own = BytesOf(source, source.checkpoint.quantization,
                                   [&](WeightLoader& loader) { load(loader, WeightRole::kHead); });
  const std::int64_t copy = BytesOf(
      source, Quantization::kInt4, [&](WeightLoader& loader) { load(loader, WeightRole::kLayer); });
  if (IsExact(source) || 4 * copy > 3 * own) return target.head;
  return LoadNarrowOutput(
      source, source.checkpoint.tensors,
      HeadModule(source.checkpoint.architecture.blueprint,
                 source.loader_for(source.checkpoint.tensors, Quantization::kNone)),
      target.vocab_size(), target.hidden());
}

// Where the head lies among the target's layers, their common prefix cannot be skipped as a whole.
void SkipAllButMtp(const Blueprint& blueprint, WeightLoader& loader) {
  const MtpOptions& mtp = blueprint.mtp.value();
  const auto skip = [&](const std::string& prefix) {
    if (!mtp.prefix.starts_with(prefix)) loader.SkipPrefix(prefix);
  };
  for (const std::string& prefix : blueprint.prefixes) {
    skip(prefix);
    skip(prefix + blueprint.names.embedding + ".");
    skip(prefix + blueprint.names.final_norm + ".");
    skip(prefix + blueprint.names.head + ".");
    for (const LayerOptions& layer : blueprint.layers) skip(prefix + layer.module + ".");
  }
  skip(blueprint.names.head + ".");
  for (const std::string& prefix : blueprint.skipped) skip(prefix);
  for (const std::string& name : mtp.names.skipped) skip(mtp.prefix + name);
}

std::int64_t BytesOf(const DrafterSource& source, Quantization quantization,
                     const std::function<void(WeightLoader&)>& load) {
  SizingLoader sizer(source.ops, source.checkpoint.tensors, quantization);
  load(sizer);
  return sizer.bytes();
}

bool HasArchitecture(const Config& config, std::string_view part) {
  return std::ranges::any_of(config.FindTexts("architectures"), [&](const std::string& name) {
    return name.find(part) != std::string::npos;
  });
}

std::optional<float> ReadFactor(const Config& config, std::string_view key) {
  const std::optional<double> factor = config.FindNumber(key, 1 / kMaxHeadFactor, kMaxHeadFactor);
  return factor ? std::optional(static_cast<float>(*factor)) : std::nullopt;
}

int ReadHeadWindow(const Config& config) {
  const Config settings = config.Within("dflash_config");
  return settings.Int(settings.Has("swa_window_size") ? "swa_window_size" : "sliding_window", 1,
                      kMaxPositions);
}

void CheckVocabulary(const DrafterSource& source, const Config& config, int vocab_size) {
  if (std::abs(vocab_size - source.target.vocab_size()) <= kMaxPadding) return;
  config.Refuse("vocab_size",
                fmt::format("the target's is {}, so the two have different tokenizers. Use a "
                            "drafter that shares the target's",
                            source.target.vocab_size()));
}

Blueprint ReadHeadLayers(const DrafterSource& source, const std::string& attention, bool qk_norm) {
  const Config& config = source.config;
  const auto flag = [&](const char* key) { return config.FindFlag(key).value_or(false); };
  const auto stores = [&](const char* name) { return source.tensors.Has(attention + name); };
  Blueprint blueprint = ReadDenseDecoder(
      config,
      {.qkv_bias = flag("attention_bias") || flag("qkv_bias") || stores(".q_proj.bias"),
       .out_bias = flag("attention_bias") || stores(".o_proj.bias"),
       .qk_norm = qk_norm || stores(".q_norm."),
       .rope = {.share = 1},
       .other_layer_type = kSlidingAttention},
      flag("mlp_bias"));
  CheckVocabulary(source, config, blueprint.vocab_size);

  const std::vector<bool> full = FindFullAttention(config, Count(blueprint.layers), 1);
  for (int i = 0; i < Count(full); ++i) {
    if (!full[i]) blueprint.layers[i].mixer.Get<AttentionOptions>().window = ReadHeadWindow(config);
  }
  return blueprint;
}

void CheckTargetWidth(const DrafterSource& source, std::string_view key) {
  if (source.config.Int(key, 1, kMaxWidth) == source.target.hidden()) return;
  source.config.Refuse(
      key, fmt::format("the target is {} wide. Use a drafter that was trained for this model",
                       source.target.hidden()));
}

std::vector<int> ReadBoundaries(const DrafterSource& source, const Config& config,
                                std::string_view key, int offset) {
  std::vector<int> boundaries = config.FindInts(key, -offset, kMaxWidth);
  if (Count(boundaries) > kMaxTaps) {
    config.Refuse(key, fmt::format("it may name at most {} layers", kMaxTaps));
  }
  for (int& boundary : boundaries) {
    boundary += offset;
    if (boundary < source.final_boundary()) continue;
    config.Refuse(key, fmt::format("the target has {} layers. Use a drafter that was trained for "
                                   "this model",
                                   source.target.layers.size()));
  }
  return boundaries;
}

std::vector<int> ReadStatedBoundaries(const DrafterSource& source) {
  const Config& top = source.config;
  const Config dflash = top.Within("dflash_config");
  const Config sections = top.Within("eagle_config").Within("dflash_config");
  struct Place {
    const Config& config;
    const char* key;
    int offset;  // It is 1 where an id names the layer whose output is read.
  };
  for (const Place& place :
       {Place{dflash, "aux_hidden_state_layer_ids", 0},
        Place{top, "eagle_aux_hidden_state_layer_ids", 0}, Place{dflash, "target_layer_ids", 1},
        Place{top, "dspark_target_layer_ids", 1}, Place{sections, "layer_ids", 0}}) {
    std::vector<int> boundaries = ReadBoundaries(source, place.config, place.key, place.offset);
    if (!boundaries.empty()) return boundaries;
  }
  return {};
}

TokenMatrix LoadOrBorrowEmbedding(const DrafterSource& source, const Blueprint& blueprint) {
  if (!source.tensors.Has("embed_tokens.") && blueprint.hidden() == source.target.hidden()) {
    return source.target.embedding;
  }
  return LoadTokenMatrix(LayerLoader(source), "embed_tokens", blueprint.vocab_size,
                         blueprint.hidden(), WeightRole::kTable);
}

DraftHead LoadOrBorrowHead(const DrafterSource& source, const Blueprint& blueprint) {
  const int outputs = source.config.FindInt("draft_vocab_size", 1, blueprint.vocab_size)
                          .value_or(blueprint.vocab_size);
  const bool reduced = outputs < blueprint.vocab_size;
  DraftHead head;
  if (reduced || source.tensors.Has("lm_head.") || blueprint.hidden() != source.target.hidden()) {
    head.weight =
        reduced || IsExact(source)
            ? LoadTokenMatrix(OutputLoader(source), "lm_head", outputs, blueprint.hidden(),
                              WeightRole::kLayer)
            : LoadNarrowOutput(source, source.tensors, "lm_head", outputs, blueprint.hidden());
  } else {
    head.weight = BorrowHead(source);
  }
  // A whole vocabulary can only map to itself, and `t2d` is for training.
  if (reduced) head.target_ids = ReadTargetIds(source, outputs);
  source.tensors.Skip("d2t");
  source.tensors.Skip("t2d");
  return head;
}

void EmbedAnyToken(Ops& ops, const SplitLinear& table, std::span<const TokenId> tokens,
                   Scratch scratch, Matrix out) {
  std::vector<TokenId> known(tokens.begin(), tokens.end());
  std::ranges::replace_if(
      known, [&](TokenId token) { return ToIndex(token) >= table.outputs(); }, TokenId{0});
  Embed(ops, table, known, scratch, out);
}

std::vector<float> DownloadRows(Ops& ops, Matrix x) {
  std::vector<float> values(static_cast<std::size_t>(x.rows) * x.cols);
  ops.Download(x, values);
  return values;
}

}  // namespace lockstep
