#include "checkpoint/generation_config.h"

#include <climits>
#include <limits>
#include <set>
#include <system_error>

#include "checkpoint/config.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr double kMinFloat = std::numeric_limits<float>::min();
constexpr double kMaxFloat = std::numeric_limits<float>::max();

std::optional<Config> ReadIfPresent(const fs::path& path) {
  std::error_code ignored;
  if (!fs::exists(fs::symlink_status(path, ignored))) return std::nullopt;
  return Config::Read(path);
}

template <typename Value, typename Field>
void Replace(const std::optional<Value>& value, std::optional<Field>& field) {
  if (value) field = static_cast<Field>(*value);
}

void MergeConfig(const Config& config, GenerationDefaults& out) {
  Replace(config.FindNumber("temperature", 0, kMaxFloat), out.temperature);
  Replace(config.FindNumber("top_p", kMinFloat, 1), out.top_p);
  Replace(config.FindInt("top_k", -1, INT_MAX), out.top_k);
  Replace(config.FindNumber("min_p", 0, 1), out.min_p);
  Replace(config.FindNumber("repetition_penalty", kMinFloat, kMaxFloat), out.repetition_penalty);
  Replace(config.FindInt("max_new_tokens", 1, INT_MAX), out.max_new_tokens);
}

}  // namespace

void GenerationDefaults::Merge(const Json& object, const std::string& origin) {
  MergeConfig(Config(object, origin), *this);
}

GenerationDefaults ReadGenerationDefaults(const fs::path& folder) {
  GenerationDefaults defaults;
  if (const auto config = ReadIfPresent(folder / "generation_config.json")) {
    MergeConfig(*config, defaults);
  }
  return defaults;
}

std::vector<TokenId> ReadEosTokens(const fs::path& folder) {
  std::set<TokenId> tokens;
  for (const char* name : {"generation_config.json", "config.json"}) {
    const auto file = ReadIfPresent(folder / name);
    if (!file) continue;
    for (const Config& config : {*file, file->Within("text_config")}) {
      // Some converters write -1 for "none".
      for (const int id : config.FindInts("eos_token_id", -1, INT_MAX)) {
        if (id >= 0) tokens.insert(TokenId{id});
      }
    }
  }
  return {tokens.begin(), tokens.end()};
}

}  // namespace lockstep
