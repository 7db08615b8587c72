// Nemotron-H, and Nemotron Nano 2 to Nemotron 3.5. Each layer has one part: Mamba-2, attention
// without RoPE, an MLP or experts.

#include <algorithm>
#include <array>
#include <climits>
#include <limits>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/core.h>

#include "models/families/families.h"
#include "models/families/sigmoid_experts.h"
#include "models/mamba.h"
#include "models/unsupported.h"

namespace lockstep {
namespace {

// Each value is the kind's symbol in a pattern.
enum class BlockKind : char { kMamba = 'M', kAttention = '*', kMlp = '-', kExperts = 'E' };

struct BlockName {
  std::string_view name;
  BlockKind kind;
};

// transformers has renamed the first two.
constexpr std::array kBlockNames{BlockName{"mamba", BlockKind::kMamba},
                                 BlockName{"attention", BlockKind::kAttention},
                                 BlockName{"linear_attention", BlockKind::kMamba},
                                 BlockName{"full_attention", BlockKind::kAttention},
                                 BlockName{"mlp", BlockKind::kMlp},
                                 BlockName{"moe", BlockKind::kExperts}};

// `key` holds either a pattern with a symbol for each layer, or a list of their names.
std::vector<BlockKind> ReadBlockKinds(const Config& config, std::string_view key) {
  std::vector<BlockKind> kinds;
  const auto add = [&](const auto* found) {
    if (found == kBlockNames.end()) {
      config.Refuse(key, "each layer must be mamba (M), attention (*), mlp (-) or moe (E)");
    }
    kinds.push_back(found->kind);
  };
  if (key.ends_with("pattern")) {
    for (const char symbol : config.Text(key))
      add(std::ranges::find(kBlockNames, BlockKind{symbol}, &BlockName::kind));
  } else {
    for (const std::string& name : config.FindTexts(key))
      add(std::ranges::find(kBlockNames, name, &BlockName::name));
  }
  if (Count(kinds) > kMaxLayers || std::ranges::count(kinds, BlockKind::kAttention) == 0) {
    config.Refuse(
        key, fmt::format("it must describe at most {} layers, at least one of them with attention",
                         kMaxLayers));
  }
  return kinds;
}

// The published models have no limits. transformers applies them to prompts alone, and vLLM never,
// but training applies them to every token, and so does Lockstep. `time_step_min` only initialises
// weights.
StepLimits ReadStepLimits(const Config& config) {
  const std::string_view key = config.Spelling({"mamba_dt_limit", "time_step_limit"});
  if (!config.Has(key)) return {};
  const std::vector<double> limits =
      config.FindNumbers(key, 0, std::numeric_limits<double>::infinity());
  constexpr double kLargest = std::numeric_limits<float>::max();
  if (limits.size() != 2 || limits[0] > std::min(limits[1], kLargest)) {
    config.Refuse(key, "it must hold the least step and then the greatest");
  }
  StepLimits result{.least = static_cast<float>(limits[0])};
  if (limits[1] <= kLargest) result.most = static_cast<float>(limits[1]);
  return result;
}

MambaOptions ReadNemotronMamba(const Config& config, float epsilon) {
  constexpr int kMaxHeads = 1024;
  RequireSilu(config, "mamba_hidden_act");
  const std::string_view groups = config.Spelling({"mamba_n_groups", "n_groups"});
  const ScanShape shape{
      .groups = config.FindInt(groups, 1, kMaxHeads).value_or(8),
      .heads = config.Int("mamba_num_heads", 1, kMaxHeads),
      .head_dim = config.Int("mamba_head_dim", 1, ScanShape::kMaxDim),
      .state_size = config.FindInt("ssm_state_size", 1, ScanShape::kMaxDim).value_or(128)};
  if (shape.heads % shape.groups != 0) {
    config.Refuse(groups, fmt::format("it must divide the {} heads", shape.heads));
  }
  if (shape.state_size % ScanShape::kStateMultiple != 0) {
    config.Refuse("ssm_state_size",
                  fmt::format("it must be a multiple of {}", ScanShape::kStateMultiple));
  }
  const std::string_view width = config.Spelling({"mamba_d_conv", "conv_kernel"});
  return {.shape = shape,
          .limits = ReadStepLimits(config),
          .conv_width = config.FindInt(width, 1, CausalConvShape::kMaxWidth).value_or(4),
          .conv_bias =
              config.FindFlag(config.Spelling({"mamba_conv_bias", "use_conv_bias"})).value_or(true),
          .projection_bias = config.FindFlag("use_bias").value_or(false),
          .epsilon = epsilon};
}

MoeOptions ReadNemotronExperts(const Config& config, int hidden) {
  MoeOptions moe = ReadSigmoidExperts(config, hidden, {});
  moe.activation = kSquaredRelu;
  moe.names.module = "mixer";
  if (moe.shared_width) {
    const int count = *moe.shared_width / moe.experts.width;
    moe.shared_width =
        count * config.Int("moe_shared_expert_intermediate_size", 1, kMaxWidth / count);
  }
  moe.latent_width = config.FindInt("moe_latent_size", 1, kMaxWidth);
  moe.dense_bias = config.FindFlag("mlp_bias").value_or(false);
  return moe;
}

// Turns a layer that ReadDecoder made into one of `kind`.
LayerOptions NemotronLayer(const Config& config, LayerOptions layer, BlockKind kind) {
  layer.norm_names = {.before_mixer = "norm", .before_feed_forward = "norm"};
  if (kind == BlockKind::kAttention) {
    layer.mixer.Get<AttentionOptions>().names.module = "mixer";
  } else if (kind == BlockKind::kMamba) {
    layer.mixer = ReadNemotronMamba(config, layer.norm.epsilon);
  } else if (kind == BlockKind::kExperts) {
    layer.mixer = {};
    layer.feed_forward = ReadNemotronExperts(config, layer.hidden);
  } else {
    layer.mixer = {};
    layer.feed_forward = MlpOptions{.width = config.Int("intermediate_size", 1, kMaxWidth),
                                    .has_bias = config.FindFlag("mlp_bias").value_or(false),
                                    .activation = kSquaredRelu,
                                    .names = {.module = "mixer"}};
  }
  return layer;
}

// The head's entrance is stored in its first layer, and its final norm in its last.
MtpOptions ReadNemotronMtp(const Config& config, const std::string& prefix, LayerOptions layer) {
  const std::string_view key =
      config.Spelling({"mtp_hybrid_override_pattern", "mtp_layers_block_type"});
  const std::vector<BlockKind> kinds =
      config.Has(key) ? ReadBlockKinds(config, key)
                      : std::vector{BlockKind::kAttention, BlockKind::kExperts};
  MtpOptions mtp{
      .prefix = prefix,
      .names = {.embedding_norm = "layers.0.enorm",
                .feature_norm = "layers.0.hnorm",
                .projection = "layers.0.eh_proj",
                .final_norm = fmt::format("layers.{}.final_layernorm", kinds.size() - 1)}};
  for (const BlockKind kind : kinds) {
    if (kind == BlockKind::kMamba) {
      config.Refuse(
          key,
          R"(an MTP head cannot have Mamba layers. To run without the head, add --hf-overrides '{"num_nextn_predict_layers": 0}')");
    }
    layer.module = fmt::format("{}layers.{}", prefix, mtp.layers.size());
    mtp.layers.push_back(NemotronLayer(config, layer, kind));
  }
  return mtp;
}

}  // namespace

Blueprint DescribeNemotronH(const Config& config) {
  if (config.FindText("mlp_hidden_act").value_or("relu2") != "relu2") {
    config.Refuse("mlp_hidden_act", "only relu2 is supported. Use another model");
  }
  if (config.Has("layer_types"))
    config.Refuse("layer_types", R"(this family names its layers under "layers_block_type")");
  // As in transformers, the kinds alone say how many layers there are.
  const std::vector<BlockKind> kinds =
      ReadBlockKinds(config, config.Spelling({"layers_block_type", "hybrid_override_pattern"}));
  Blueprint blueprint = ReadDecoder(config, {.default_epsilon = 1e-5,
                                             .default_head_dim = 128,
                                             .rope_by_layer = true,
                                             .reads_activation = false,
                                             .epsilon_key = "layer_norm_epsilon",
                                             .layers = Count(kinds)});
  RefuseWindow(config, blueprint, config.FindInt("sliding_window", 1, INT_MAX));
  blueprint.names.embedding = "embeddings";
  blueprint.names.final_norm = "norm_f";
  blueprint.prefixes = {"backbone.", "model."};

  const std::string head = config.Has("text_config") ? "language_model.mtp." : "mtp.";
  blueprint.skipped = {head,
                       "masked_embedding."};  // The second is a drafter's shortlist of tokens.
  if (config.FindInt("num_nextn_predict_layers", 0, INT_MAX).value_or(0) > 0) {
    blueprint.mtp = ReadNemotronMtp(config, head, blueprint.layers.front());
  }
  for (int i = 0; i < Count(kinds); ++i)
    blueprint.layers[i] = NemotronLayer(config, blueprint.layers[i], kinds[i]);
  return blueprint;
}

}  // namespace lockstep
