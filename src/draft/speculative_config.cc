#include "draft/speculative_config.h"

#include <algorithm>
#include <array>
#include <optional>
#include <string_view>

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace lockstep {
namespace {

constexpr int kMaxLookup = 256;
// A draft of pinned length costs its rows however weak the match, so it keeps vLLM's default.
constexpr int kPinnedLookup = 5;
constexpr int kPinnedDraft = 15;  // The default ceiling would be far too long for every draft.

constexpr auto kMethodNames =
    std::to_array<std::string_view>({"ngram", "suffix", "eagle", "eagle3", "mtp", "dflash",
                                     "dspark", "draft_model", "self", "assistant"});

constexpr auto kKeys = std::to_array<std::string_view>(
    {"method", "model", "revision", "subfolder", "num_speculative_tokens", "adaptive",
     "prompt_lookup_min", "prompt_lookup_max", "suffix_decoding_max_tree_depth",
     "suffix_decoding_max_cached_requests", "suffix_decoding_corpus_tokens"});

// vLLM's keys that tune its own machinery. None could change a reply here.
constexpr auto kIdleKeys = std::to_array<std::string_view>({"acceptance_method",
                                                            "attention_backend",
                                                            "code_revision",
                                                            "disable_by_batch_size",
                                                            "disable_logprobs",
                                                            "disable_padded_drafter_batch",
                                                            "draft_decode_context_parallel_size",
                                                            "draft_enable_eplb",
                                                            "draft_lm_head_quantization",
                                                            "draft_load_config",
                                                            "draft_sample_method",
                                                            "draft_temperature_scale",
                                                            "draft_tensor_parallel_size",
                                                            "dspark_draft_topk",
                                                            "enable_adaptive_verification",
                                                            "enforce_eager",
                                                            "fly_entropy_threshold",
                                                            "fly_entropy_top_k",
                                                            "fly_window_size",
                                                            "index_share_for_mtp_iteration",
                                                            "kv_cache_dtype",
                                                            "max_model_len",
                                                            "moe_backend",
                                                            "num_speculative_tokens_per_batch_size",
                                                            "parallel_drafting",
                                                            "prefill_context_kv_only",
                                                            "prefill_skip_draft_verification",
                                                            "quantization",
                                                            "rejection_sample_method",
                                                            "speculative_token_schedule",
                                                            "speculative_token_tree",
                                                            "suffix_decoding_max_spec_factor",
                                                            "suffix_decoding_min_token_prob",
                                                            "synthetic_acceptance_length",
                                                            "synthetic_acceptance_rates",
                                                            "use_local_argmax_reduction",
                                                            "xpress_topc"});

const Json* Find(const Json& object, const char* key) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

std::optional<int> ReadInteger(const Json& object, const char* key, int low, int high) {
  const Json* value = Find(object, key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_number_integer() || value->get<double>() < low || value->get<double>() > high) {
    throw ConfigError("--speculative-config: \"{}\" must be an integer from {} to {}, got {}.", key,
                      low, high, DumpJson(*value));
  }
  return value->get<int>();
}

std::optional<std::string> ReadString(const Json& object, const char* key) {
  const Json* value = Find(object, key);
  if (value == nullptr) return std::nullopt;
  if (!value->is_string()) {
    throw ConfigError("--speculative-config: \"{}\" must be a string, got {}.", key,
                      DumpJson(*value));
  }
  return value->get<std::string>();
}

void CheckKeys(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || std::ranges::count(kKeys, key) > 0) continue;
    if (std::ranges::count(kIdleKeys, key) == 0) {
      throw ConfigError("--speculative-config: \"{}\" is not supported. The keys are {}.", key,
                        fmt::join(kKeys, ", "));
    }
    LogInfo("--speculative-config: \"{}\" has no effect here.", key);
  }
}

DraftMethod MethodNamed(std::string_view name) {
  if (name == "ngram_gpu") return DraftMethod::kNgram;
  if (name == "gemma4_mtp") return DraftMethod::kAssistant;
  if (name.ends_with("_mtp")) return DraftMethod::kMtp;  // The target's family picks the head.
  const auto* found = std::ranges::find(kMethodNames, name);
  if (found == kMethodNames.end()) {
    throw ConfigError("--speculative-config: the method \"{}\" is not supported. Use one of {}.",
                      name, fmt::join(kMethodNames, ", "));
  }
  return static_cast<DraftMethod>(found - kMethodNames.begin());
}

// vLLM's rules, in its order.
std::optional<DraftMethod> MethodInModelName(std::string name) {
  if (name == "ngram" || name == "[ngram]") return DraftMethod::kNgram;
  for (char& c : name) c = c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  if (name.find("eagle-") != std::string::npos) return DraftMethod::kEagle;
  if (name.find("eagle3") != std::string::npos) return DraftMethod::kEagle3;
  if (name.find("dflash") != std::string::npos) return DraftMethod::kDflash;
  if (name.find("dspark") != std::string::npos) return DraftMethod::kDspark;
  return std::nullopt;
}

void ReadMethod(const Json& object, SpeculativeConfig& config) {
  config.model = ReadString(object, "model");
  config.revision = ReadString(object, "revision");
  config.subfolder = ReadString(object, "subfolder");
  if (config.model && config.subfolder) {
    throw ConfigError(
        R"(--speculative-config: "model" and "subfolder" both name the drafter. Keep one.)");
  }
  if (const auto name = ReadString(object, "method")) {
    config.method = MethodNamed(*name);
  } else if (config.model) {
    config.method = MethodInModelName(*config.model);
  }
  // vLLM counts Gemma's assistant among the MTP heads, but it is a model of its own.
  const std::string folder = config.model.value_or(config.subfolder.value_or(""));
  if (config.method == DraftMethod::kMtp && folder.find("assistant") != std::string::npos) {
    config.method = DraftMethod::kAssistant;
  }
  if (!config.method) return;

  constexpr std::array kSelfContained{DraftMethod::kNgram, DraftMethod::kSuffix, DraftMethod::kMtp,
                                      DraftMethod::kSelf};
  if (std::ranges::count(kSelfContained, *config.method) > 0) {
    if (config.model && config.method != MethodInModelName(*config.model)) {
      LogInfo("--speculative-config: \"model\" has no effect with {}.", NameOf(*config.method));
    }
    if (config.subfolder) {
      LogInfo("--speculative-config: \"subfolder\" has no effect with {}.", NameOf(*config.method));
    }
    config.model.reset();
    config.subfolder.reset();
  } else if (!config.model && !config.subfolder) {
    throw ConfigError(
        "--speculative-config: {} needs \"model\", the drafter's folder or hub id, or "
        "\"subfolder\", its place in the model's folder.",
        NameOf(*config.method));
  }
}

SuffixOptions ReadSuffixOptions(const Json& object) {
  SuffixOptions options;
  options.longest_match = ReadInteger(object, "suffix_decoding_max_tree_depth", 1, kMaxLookup)
                              .value_or(options.longest_match);
  options.max_replies = ReadInteger(object, "suffix_decoding_max_cached_requests", 0, 1 << 24)
                            .value_or(options.max_replies);
  options.max_tokens =
      ReadInteger(object, "suffix_decoding_corpus_tokens", 0, 1 << 26).value_or(options.max_tokens);
  return options;
}

}  // namespace

std::string_view NameOf(DraftMethod method) { return kMethodNames.at(ToIndex(method)); }

SpeculativeConfig ParseSpeculativeConfig(const Json& object) {
  if (!object.is_object()) {
    throw ConfigError(
        R"(--speculative-config must be a JSON object, such as {{"num_speculative_tokens": 5}}.)");
  }
  SpeculativeConfig config;
  config.num_speculative_tokens =
      ReadInteger(object, "num_speculative_tokens", 0, SpeculativeConfig::kMaxDraftTokens)
          .value_or(config.num_speculative_tokens);
  if (!config.enabled()) return config;  // Whatever drafter the rest names is not loaded.
  CheckKeys(object);
  ReadMethod(object, config);
  config.suffix = ReadSuffixOptions(object);

  if (const Json* adaptive = Find(object, "adaptive")) {
    if (!adaptive->is_boolean()) {
      throw ConfigError("--speculative-config: \"adaptive\" must be true or false, got {}.",
                        DumpJson(*adaptive));
    }
    config.adaptive = adaptive->get<bool>();
  }
  if (!config.adaptive && Find(object, "num_speculative_tokens") == nullptr) {
    config.num_speculative_tokens = kPinnedDraft;
  }

  auto shortest = ReadInteger(object, "prompt_lookup_min", 1, kMaxLookup);
  const auto longest = ReadInteger(object, "prompt_lookup_max", 1, kMaxLookup);
  if (!shortest && !longest && !config.adaptive) shortest = kPinnedLookup;
  if (shortest || longest) {
    config.prompt_lookup_min = shortest ? *shortest : *longest;
    config.prompt_lookup_max = longest.value_or(config.prompt_lookup_min);
  }
  if (config.prompt_lookup_min > config.prompt_lookup_max) {
    throw ConfigError(
        "--speculative-config: prompt_lookup_min ({}) must not exceed prompt_lookup_max ({}).",
        config.prompt_lookup_min, config.prompt_lookup_max);
  }
  return config;
}

std::string Describe(const SpeculativeConfig& config, std::string_view loaded) {
  if (!config.enabled()) return "off";
  std::string methods(config.method == DraftMethod::kSuffix ? "suffix" : loaded);
  if (methods.empty() || config.adaptive) {
    methods += fmt::format("{}ngram (matches of {} to {})", methods.empty() ? "" : " and ",
                           config.prompt_lookup_min, config.prompt_lookup_max);
  }
  return fmt::format("{}, {} {} draft tokens", methods, config.adaptive ? "up to" : "always",
                     config.num_speculative_tokens);
}

}  // namespace lockstep
