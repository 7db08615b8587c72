#include "draft/speculative_config.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace lockstep {
namespace {

constexpr int kMaxLookup = 256;
// A draft of pinned length costs its rows however weak the match, so it keeps vLLM's default.
constexpr int kPinnedLookup = 5;

constexpr std::array<std::string_view, 6> kKeys{
    "method",           "model", "num_speculative_tokens", "adaptive", "prompt_lookup_min",
    "prompt_lookup_max"};

// vLLM's keys that tune its own machinery, and cannot change a reply here.
constexpr std::array<std::string_view, 15> kIdleKeys{"acceptance_method",
                                                     "attention_backend",
                                                     "disable_by_batch_size",
                                                     "disable_logprobs",
                                                     "disable_padded_drafter_batch",
                                                     "draft_decode_context_parallel_size",
                                                     "draft_sample_method",
                                                     "draft_tensor_parallel_size",
                                                     "enforce_eager",
                                                     "max_model_len",
                                                     "moe_backend",
                                                     "num_speculative_tokens_per_batch_size",
                                                     "speculative_token_schedule",
                                                     "speculative_token_tree",
                                                     "use_local_argmax_reduction"};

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

void CheckKeys(const Json& object) {
  for (const auto& [key, value] : object.items()) {
    if (value.is_null() || std::ranges::count(kKeys, key) > 0) continue;
    if (std::ranges::count(kIdleKeys, key) == 0) {
      throw ConfigError(
          "--speculative-config: \"{}\" is not supported. The keys are method, "
          "num_speculative_tokens, adaptive, prompt_lookup_min and prompt_lookup_max.",
          key);
    }
    LogInfo("--speculative-config: \"{}\" has no effect here.", key);
  }
}

void CheckMethod(const Json& object) {
  const Json* named = Find(object, "method");
  if (named == nullptr) named = Find(object, "model");
  if (named == nullptr || *named == "ngram" || *named == "[ngram]" || *named == "ngram_gpu") return;
  throw ConfigError(
      "--speculative-config: drafting with {} is not supported. Use \"method\": \"ngram\", or "
      "leave the flag out.",
      DumpJson(*named));
}

}  // namespace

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
  CheckMethod(object);
  CheckKeys(object);

  if (const Json* adaptive = Find(object, "adaptive")) {
    if (!adaptive->is_boolean()) {
      throw ConfigError("--speculative-config: \"adaptive\" must be true or false, got {}.",
                        DumpJson(*adaptive));
    }
    config.adaptive = adaptive->get<bool>();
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

std::string Describe(const SpeculativeConfig& config) {
  if (!config.enabled()) return "off";
  return fmt::format("ngram, {} {} draft tokens, from matches of {} to {}",
                     config.adaptive ? "up to" : "always", config.num_speculative_tokens,
                     config.prompt_lookup_min, config.prompt_lookup_max);
}

}  // namespace lockstep
