#include "checkpoint/generation_config.h"

#include <algorithm>
#include <climits>
#include <limits>
#include <set>
#include <string_view>
#include <type_traits>

#include <fmt/format.h>

#include "base/error.h"
#include "base/json.h"
#include "checkpoint/checkpoint.h"

namespace lockstep {
namespace {

constexpr double kMinFloat = std::numeric_limits<float>::min();
constexpr double kMaxFloat = std::numeric_limits<float>::max();

// Calls `visit(name, field, least, most)` for each default that vLLM takes from a generation
// config.
template <typename Defaults, typename Visit>
void ForEachDefault(Defaults& defaults, const Visit& visit) {
  visit("temperature", defaults.temperature, 0, kMaxFloat);
  visit("top_p", defaults.top_p, kMinFloat, 1);
  visit("top_k", defaults.top_k, -1, INT_MAX);
  visit("min_p", defaults.min_p, 0, 1);
  visit("repetition_penalty", defaults.repetition_penalty, kMinFloat, kMaxFloat);
  visit("presence_penalty", defaults.presence_penalty, -2, 2);
  visit("frequency_penalty", defaults.frequency_penalty, -2, 2);
  visit("max_new_tokens", defaults.max_new_tokens, 1, INT_MAX);
  visit("skip_special_tokens", defaults.skip_special_tokens, 0, 1);
}

void MergeConfig(const Config& config, GenerationDefaults& out) {
  ForEachDefault(out, [&]<typename Value>(const char* name, std::optional<Value>& field,
                                          double least, double most) {
    if (!config.Has(name)) return;
    if constexpr (std::is_same_v<Value, bool>) {
      field = config.FindFlag(name);
    } else if constexpr (std::is_same_v<Value, int>) {
      field = config.Int(name, static_cast<int>(least), static_cast<int>(most));
    } else {
      field = static_cast<float>(config.Number(name, least, most));
    }
  });
}

}  // namespace

void GenerationDefaults::Merge(const Json& object, const std::string& origin) {
  const Config config(object, origin);
  std::vector<std::string_view> known;
  ForEachDefault(*this, [&](const char* name, auto&&... /*rest*/) { known.emplace_back(name); });
  for (const auto& member : object.items()) {
    if (std::ranges::count(known, member.key()) > 0) continue;
    throw ConfigError("{} has the key \"{:.100}\", which would have no effect. Use only {}.",
                      origin, member.key(), fmt::join(known, ", "));
  }
  MergeConfig(config, *this);
  if (config.Has("max_new_tokens")) caps_max_tokens = true;
}

std::string GenerationDefaults::Describe() const {
  std::string list;
  ForEachDefault(*this, [&](const char* name, const auto& field, auto... /*range*/) {
    if (field) list += fmt::format("{}{} {}", list.empty() ? "" : ", ", name, *field);
  });
  if (max_new_tokens && !caps_max_tokens) list += " (a request may ask for more tokens)";
  return list;
}

GenerationDefaults ReadGenerationDefaults(const Checkpoint& checkpoint) {
  GenerationDefaults defaults;
  if (const auto config = checkpoint.ReadGenerationConfig()) MergeConfig(*config, defaults);
  return defaults;
}

std::vector<TokenId> ReadEosTokens(const Checkpoint& checkpoint) {
  std::set<TokenId> tokens;
  for (const auto& whole :
       {checkpoint.ReadGenerationConfig(), std::optional(checkpoint.ReadConfig())}) {
    if (!whole) continue;
    for (const Config& config : {*whole, whole->Within("text_config")}) {
      // Some converters write -1 for "none".
      for (const int id : config.FindInts("eos_token_id", -1, INT_MAX)) {
        if (id >= 0) tokens.insert(TokenId{id});
      }
    }
  }
  return {tokens.begin(), tokens.end()};
}

}  // namespace lockstep
